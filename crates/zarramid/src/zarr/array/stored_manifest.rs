//! The methods of `StoredArray` that use its manifest.

use serde_json::json;

use super::manifest::{FileNumbers, MANIFEST, Manifest, lost_file_error};
use super::stored::StoredArray;
use crate::base::{Error, Result};
use crate::storage::{Location, OpenFile, ReadHint};
use crate::zarr::node::{Attributes, Node, ZarrFormat, read_json};

impl StoredArray {
    /// Whether the manifest lists the file at `index`.
    pub fn manifest_lists(&self, index: &[usize]) -> bool {
        let number = || self.file_grid().cells().position(index);
        self.manifest.as_ref().is_some_and(|manifest| manifest.files().contains(&number()))
    }

    /// Opens the file at `index`. An absent file gives `None`, or an error if the manifest lists it.
    pub fn open_file(&self, index: &[usize], hint: ReadHint) -> Result<Option<OpenFile>> {
        self.accept_file(index, hint, self.file(index).open_for(hint))
    }

    /// Like [`open_file`](Self::open_file), with the result of the first attempt given.
    pub(super) fn accept_file(
        &self,
        index: &[usize],
        hint: ReadHint,
        opened: Result<Option<OpenFile>>,
    ) -> Result<Option<OpenFile>> {
        let found = match opened {
            Ok(None) => self.look_again(index, hint)?,
            Err(error) if error.lacks_right() && self.is_hidden_absence(index) => None,
            opened => opened?,
        };
        if self.node.location.is_remote() && (found.is_some() || !self.manifest_omits(index)) {
            self.observed.record(found.as_ref().and_then(OpenFile::stamp));
        }
        Ok(found)
    }

    fn manifest_omits(&self, index: &[usize]) -> bool {
        self.manifest.is_some() && !self.manifest_lists(index)
    }

    /// Whether "denied" means "absent" for the file at `index`, as on S3 without the right to list.
    ///
    /// Only the manifest can tell. Reading its stamp shows that it is current, and that our keys are still valid.
    pub(super) fn is_hidden_absence(&self, index: &[usize]) -> bool {
        let location = &self.node.location;
        location.is_remote()
            && self.manifest_omits(index)
            && self.node.is_latest()
            && *self.observed.hides_absence.get_or_init(|| !location.may_list())
    }

    /// Looks for a file that seemed absent under another key or past a cache. Fails if it is lost.
    fn look_again(&self, index: &[usize], hint: ReadHint) -> Result<Option<OpenFile>> {
        let file = self.file(index);
        if let Some(key) = self.nested_key(index) {
            return self.node.location.join(&key).open_for(hint);
        }
        if !(self.is_shared || self.manifest_lists(index)) {
            return Ok(None);
        }
        // A live write unlists a file before it removes it, so check the current manifest.
        let is_listed =
            self.manifest_lists(index) && self.reopened()?.is_none_or(|now| now.manifest_lists(index));
        file.revalidate(&self.node.location);
        match file.open_for(hint)? {
            None if is_listed => Err(lost_file_error(&file)),
            found => Ok(found),
        }
    }

    fn reopened(&self) -> Result<Option<Self>> {
        Node::read(&self.node.location)?.filter(|node| node.is_array).map(Self::new).transpose()
    }

    /// Returns the files that the manifest lists but that are not in `stored`.
    pub fn lost_files(&self, stored: &FileNumbers) -> FileNumbers {
        let count = self.file_grid().cells().volume();
        let listed = self.manifest.iter().flat_map(|manifest| manifest.files().iter());
        let within = listed.map(|run| run.start..run.end.min(count)).filter(|run| !run.is_empty());
        within.flat_map(|run| Vec::from_iter(stored.gaps(&run))).collect()
    }

    /// Applies `change` to the stored manifest (`None` if there is none), without writing anything. Returns
    /// the attributes file and its new contents, or `None` if nothing changed.
    pub fn with_manifest(
        &self,
        change: impl FnOnce(Option<FileNumbers>) -> Result<Option<FileNumbers>>,
    ) -> Result<Option<(Location, Attributes)>> {
        let is_inline = self.node.format == ZarrFormat::V3;
        let (file, grid) = (self.node.attributes_file(), self.file_grid());
        let mut document = read_json(&file)?.unwrap_or_default();
        let attributes = match is_inline {
            true => document.entry("attributes").or_insert(json!({})).as_object_mut(),
            false => Some(&mut document),
        };
        let attributes =
            attributes.ok_or_else(|| Error::damaged(&file, "the attributes are not a JSON object"))?;
        let files = change(Manifest::parse(attributes, &grid).map(|manifest| manifest.files().clone()))?;
        let new = files.map(|files| Manifest::to_json(&files, &grid));
        if new.as_ref() == attributes.get(MANIFEST) {
            return Ok(None);
        }
        match new {
            Some(new) => attributes.insert(MANIFEST.into(), new),
            None => attributes.shift_remove(MANIFEST),
        };
        Ok(Some((file, document)))
    }
}

//! Finds the file that a `TiffData` element refers to, and its pages.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use roxmltree::Node;

use crate::base::Result;
use crate::formats::members;
use crate::formats::tiff::dialect::context::{DialectError, DialectInput, mismatch};
use crate::formats::tiff::structure::{Directory, Page, TiffFile, tag};
use crate::formats::xml::child;
use crate::storage::Location;

/// The files of a set. Each is scanned when it is first needed, and closed again.
#[derive(Clone)]
pub(super) struct FileTable<'a> {
    pub context: &'a DialectInput<'a>,
    /// The document's name for the opened file, which may have been renamed since.
    own_name: Option<&'a str>,
    own_uuid: Option<&'a str>,
    /// The TIFF that holds the document, if that isn't the opened file.
    master: Option<&'a str>,
    numbers: HashMap<PathBuf, usize>,
    members: Vec<(Location, Vec<Page>)>,
    /// Members whose UUID differs from the one that the document lists.
    pub wrong_uuids: Vec<&'a str>,
}

impl<'a> FileTable<'a> {
    pub fn new(
        context: &'a DialectInput,
        root: Node<'a, 'a>,
        own_uuid: Option<&'a str>,
        master: Option<&'a str>,
    ) -> Self {
        let links = root.descendants().filter(|node| node.tag_name().name() == "UUID");
        let named = links.filter_map(|link| Some((link.attribute("FileName")?, link.text().map(str::trim))));
        let names: HashSet<_> = named.clone().map(|(name, _)| name).collect();
        // Names go first, since some writers give every file of a set the same UUID.
        let own_name = (names.iter().copied().find(|name| members::is_own_name(&context.file.path, name)))
            .or_else(|| {
                named.clone().find(|&(_, uuid)| uuid.is_some() && uuid == own_uuid).map(|(name, _)| name)
            })
            .or_else(|| names.iter().copied().next().filter(|_| names.len() == 1 && master.is_none()));
        Self {
            context,
            own_name,
            own_uuid,
            master,
            numbers: HashMap::new(),
            members: Vec::new(),
            wrong_uuids: Vec::new(),
        }
    }

    /// Returns the name of the file that `tiff_data` refers to, or `None` for the opened file.
    fn name(&self, tiff_data: Node<'a, 'a>) -> Result<Option<&'a str>, DialectError> {
        let Some(link) = child(tiff_data, "UUID") else { return Ok(self.master) };
        match link.attribute("FileName") {
            Some(name) => Ok(Some(name).filter(|_| Some(name) != self.own_name)),
            None if self.own_uuid.is_none() || link.text().map(str::trim) == self.own_uuid => Ok(None),
            None => mismatch!("it refers to another file without naming it"),
        }
    }

    pub fn is_own(&self, tiff_data: Node<'a, 'a>) -> bool {
        matches!(self.name(tiff_data), Ok(None))
    }

    /// Returns the name of a missing file if the opened file is the only one of `all` that exists.
    /// Such a file was taken out of its set and can be read alone, unlike a set with a gap.
    pub fn missing_if_alone(&self, all: &[Node<'a, 'a>]) -> Result<Option<&'a str>, DialectError> {
        let (mut missing, mut has_own) = (None, false);
        for &tiff_data in all {
            match self.name(tiff_data)? {
                Some(name) if members::path_of(&self.context.file.path, name)?.is_file()? => return Ok(None),
                Some(name) => missing = missing.or(Some(name)),
                None => has_own = true,
            }
        }
        Ok(missing.filter(|_| has_own))
    }

    /// Returns the number and the pages of the file that `tiff_data` refers to.
    pub fn resolve(&mut self, tiff_data: Node<'a, 'a>) -> Result<(usize, &[Page]), DialectError> {
        let Some(name) = self.name(tiff_data)? else { return Ok((0, self.context.pages)) };
        let path = members::path_of(&self.context.file.path, name)?;
        let number = match self.numbers.entry(path.path().into()) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(unknown) => {
                let path = members::existing(&self.context.file.path, name)?;
                let member = TiffFile::open(&path)?;
                let pages = Page::scan(&member)?;
                let listed = child(tiff_data, "UUID").and_then(|link| link.text()).map(str::trim);
                if listed
                    .zip(uuid_of(&member, &pages[0])?)
                    .is_some_and(|(listed, actual)| listed != actual && !listed.is_empty())
                {
                    self.wrong_uuids.push(name);
                }
                self.members.push((path, pages));
                *unknown.insert(self.members.len())
            }
        };
        Ok((number, &self.members[number - 1].1))
    }

    /// Returns the other files, in the order of their numbers.
    pub fn into_members(self) -> Vec<Location> {
        self.members.into_iter().map(|(path, _)| path).collect()
    }
}

/// Reads a file's UUID from the start of its document, since each file may repeat the whole document.
fn uuid_of(file: &TiffFile, first: &Page) -> Result<Option<String>> {
    let start = Directory::read(file, first.directory)?.start_of_text(tag::IMAGE_DESCRIPTION, 2048)?;
    let root = start.split_once("<OME").map(|(_, rest)| rest.split('>').next().unwrap_or(rest));
    Ok(root.and_then(|root| Some(root.split_once(" UUID=\"")?.1.split_once('"')?.0.into())))
}

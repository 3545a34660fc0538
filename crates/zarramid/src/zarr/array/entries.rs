//! Listing the files in an array's folder. Unlike probing each key, this costs nothing for absent chunks.

use std::sync::atomic::Ordering::Relaxed;
use std::vec;

use super::manifest::{FileNumbers, lost_file_error};
use super::stored::StoredArray;
use crate::base::{Dims, Error, Result};
use crate::storage::{DOCUMENTS, EntryKind, FileStamp, Location, is_ignored};

pub(crate) enum ArrayEntry {
    /// The chunk or shard at this index of the file grid.
    Stored(Dims),
    Stray(Location),
    /// A folder that can't be listed.
    Unlistable(Location, Error),
}

/// An iterator over the entries of an array, depth first.
pub(crate) struct ArrayEntries<'a> {
    array: &'a StoredArray,
    /// The folders being listed: the path prefix of each, and its remaining names.
    stack: Vec<(String, vec::IntoIter<String>)>,
    /// Whether `stack` holds a recursive listing, which has only files.
    has_all_files: bool,
    /// Whether to ask for each possible file if a bucket denies the listing.
    probes_if_denied: bool,
}

impl<'a> ArrayEntries<'a> {
    pub fn of(array: &'a StoredArray) -> Self {
        let stack = vec![(String::new(), vec![String::new()].into_iter())];
        Self { array, stack, has_all_files: false, probes_if_denied: false }
    }

    /// Like [`of`](Self::of), but also works without the right to list, at one request for each possible file.
    pub fn probing(array: &'a StoredArray) -> Self {
        Self { probes_if_denied: true, ..Self::of(array) }
    }

    /// Returns the paths of all files, or `None` if the store has to be listed folder by folder.
    fn all_paths(&self) -> Result<Option<Vec<String>>> {
        let (array, folder, mut paths) = (self.array, &self.array.node.location, Vec::new());
        if !folder.can_list() || self.probes_if_denied && !folder.may_list() {
            // Without a listing, every possible key has to be probed.
            let indices = Vec::from_iter(array.file_grid().cells().indices());
            let found = folder.each(&indices, |index| {
                let exists = |key: &str| match folder.join(key).is_file() {
                    Err(error) if error.lacks_right() && array.is_hidden_absence(index) => Ok(false),
                    exists => exists,
                };
                let key = array.key(index);
                Ok((exists(&key)? || array.nested_key(index).map_or(Ok(false), |key| exists(&key))?)
                    .then_some(key))
            })?;
            return Ok(Some(found.into_iter().flatten().collect()));
        }
        let is_content = |path: &str| !DOCUMENTS.contains(&path) && !path.split('/').any(is_ignored);
        // Some tools store an empty object for each folder.
        let is_folder =
            |path: &str| array.index_of(path).is_some_and(|index| index.len() < array.shape.len());
        let take = |path: String, stamp: FileStamp| {
            paths.extend((is_content(&path) && !(stamp.len == 0 && is_folder(&path))).then_some(path));
            true
        };
        Ok(folder.walk(take).transpose()?.map(|()| paths))
    }

    /// Classifies `path`. If it is a folder of chunks, pushes it on the stack and returns `None`.
    fn visit(&mut self, path: String) -> Option<ArrayEntry> {
        let location = self.array.node.location.join(&path);
        match path.is_empty().then(|| self.all_paths()) {
            Some(Ok(Some(paths))) => {
                self.has_all_files = true;
                self.stack.push((path, paths.into_iter()));
                return None;
            }
            Some(Err(error)) => return Some(ArrayEntry::Unlistable(location, error)),
            _ => {}
        }
        let prefix = match self.array.index_of(&path) {
            _ if path.is_empty() => path,
            Some(index) if index.len() == self.array.shape.len() => return Some(ArrayEntry::Stored(index)),
            Some(_) if !self.has_all_files && !matches!(location.kind(), Ok(Some(EntryKind::File))) => {
                path + "/"
            }
            _ => return Some(ArrayEntry::Stray(location)),
        };
        match location.list() {
            Ok(mut names) => {
                names.retain(|name| !DOCUMENTS.contains(&name.as_str()) && !is_ignored(name));
                self.stack.push((prefix, names.into_iter()));
                None
            }
            Err(error) => Some(ArrayEntry::Unlistable(location, error)),
        }
    }
}

/// Returns the files that `array` has. Calls `check` for each, to allow cancelling.
pub(crate) fn stored_files(array: &StoredArray, check: impl Fn() -> Result<()>) -> Result<FileNumbers> {
    let (files, mut numbers) = (array.file_grid().cells(), FileNumbers::new());
    let mut add = |index: &[usize]| numbers.insert(files.position(index)..files.position(index) + 1);
    // A bucket's listing may be too long to keep.
    let walked = array.node.location.walk(|path, _| {
        array.index_of(&path).filter(|index| index.len() == array.shape.len()).inspect(|index| add(index));
        check().is_ok()
    });
    let is_listed = walked.transpose()?.is_some();
    check()?;
    for entry in (!is_listed).then(|| ArrayEntries::of(array)).into_iter().flatten() {
        check()?;
        match entry {
            ArrayEntry::Stored(index) => add(&index),
            ArrayEntry::Stray(_) => {}
            ArrayEntry::Unlistable(_, error) => return Err(error),
        }
    }
    let count: usize = numbers.iter().map(|run| run.len()).sum();
    array.observed.is_dense.store(count > array.sparse_limit(), Relaxed);
    Ok(numbers)
}

/// Checks that all files in the manifest exist. If the store can't be listed, reads detect a loss instead.
pub(crate) fn check_complete(array: &StoredArray, check: impl Fn() -> Result<()>) -> Result<()> {
    // Without a manifest, a bucket's listing still shows whether the array is sparse.
    let location = &array.node.location;
    if array.manifest.is_none() && !location.is_remote() || !location.can_list() {
        return Ok(());
    }
    let stored = match stored_files(array, check) {
        Err(error) if error.lacks_right() => return Ok(()),
        stored => stored?,
    };
    let first = array.lost_files(&stored).first().map(|run| array.file_grid().cells().nth(run.start));
    first.map_or(Ok(()), |index| Err(lost_file_error(&array.file(&index))))
}

impl Iterator for ArrayEntries<'_> {
    type Item = ArrayEntry;

    fn next(&mut self) -> Option<ArrayEntry> {
        loop {
            let (prefix, names) = self.stack.last_mut()?;
            match names.next().map(|name| format!("{prefix}{name}")) {
                None => drop(self.stack.pop()),
                Some(path) => {
                    if let Some(entry) = self.visit(path) {
                        return Some(entry);
                    }
                }
            }
        }
    }
}

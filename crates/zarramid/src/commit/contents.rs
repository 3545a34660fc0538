//! What an array's folder holds. It is listed and not probed, so absent chunks cost nothing.

use std::vec;

use super::is_litter;
use crate::error::Error;
use crate::grid::Dims;
use crate::store::{Kind, Location};
use crate::zarr::{DOCUMENTS, StoredArray};

pub(crate) enum Entry {
    /// The chunk or shard at this index of the grid of files.
    Stored(Dims),
    /// A file or folder that is no part of the array.
    Stray(Location),
    /// A folder that can't be listed.
    Closed(Location, Error),
}

/// The entries of an array, depth first.
pub(crate) struct Contents<'a> {
    array: &'a StoredArray,
    /// The folders on the way down: what the paths in each begin with, and the names still to come.
    open: Vec<(String, vec::IntoIter<String>)>,
}

impl<'a> Contents<'a> {
    pub fn of(array: &'a StoredArray) -> Self {
        Self { array, open: vec![(String::new(), vec![String::new()].into_iter())] }
    }

    /// The entry at `path`, unless that is a folder of the array, which is entered.
    fn visit(&mut self, path: String) -> Option<Entry> {
        let location = self.array.node.location.join(&path);
        let prefix = match self.array.index_of(&path) {
            _ if path.is_empty() => path,
            Some(index) if index.len() == self.array.shape.len() => return Some(Entry::Stored(index)),
            Some(_) if !matches!(location.kind(), Ok(Some(Kind::File))) => path + "/",
            _ => return Some(Entry::Stray(location)),
        };
        match location.list() {
            Ok(mut names) => {
                names.retain(|name| !DOCUMENTS.contains(&name.as_str()) && !is_litter(name));
                self.open.push((prefix, names.into_iter()));
                None
            }
            Err(error) => Some(Entry::Closed(location, error)),
        }
    }
}

impl Iterator for Contents<'_> {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        loop {
            let (prefix, names) = self.open.last_mut()?;
            match names.next().map(|name| format!("{prefix}{name}")) {
                None => drop(self.open.pop()),
                Some(path) => {
                    if let Some(entry) = self.visit(path) {
                        return Some(entry);
                    }
                }
            }
        }
    }
}

//! A path that is inspected once, and then offered to each format.

use super::input_file::InputFile;
use crate::base::{Error, Result};
use crate::storage::{EntryKind, Location};
use crate::zarr::{Node, open_node};

/// How many bytes at the start of a file are read to recognise its format.
const HEADER_BYTES: u64 = 1024;

/// The path or paths that a user gave as a source.
pub(crate) enum Input {
    /// An open file, and up to [`HEADER_BYTES`] of its first bytes.
    File(InputFile, Vec<u8>),
    /// A folder, with its metadata if it is a Zarr array or group.
    Folder(Location, Option<Box<Node>>),
    /// A path that doesn't exist, and so may be a glob or a pattern.
    Missing(Location),
    /// Several paths, such as a glob that the shell has expanded.
    Several(Vec<Location>),
}

impl Input {
    pub fn at(location: &Location) -> Result<Self> {
        Ok(match location.kind()? {
            None => Self::Missing(location.clone()),
            Some(EntryKind::File) => Self::file(location)?,
            Some(EntryKind::Folder) => Self::Folder(location.clone(), open_node(location)?.map(Box::new)),
        })
    }

    pub fn file(location: &Location) -> Result<Self> {
        let file = InputFile::open(location)?;
        let mut header = vec![0; file.len.min(HEADER_BYTES) as usize];
        file.read_at(0, &mut header)?;
        Ok(Self::File(file, header))
    }

    /// Returns the path, or the first of several.
    pub fn location(&self) -> &Location {
        match self {
            Self::File(InputFile { location, .. }, _)
            | Self::Folder(location, _)
            | Self::Missing(location) => location,
            Self::Several(paths) => &paths[0],
        }
    }

    /// Returns the first bytes of a file, or none for any other input.
    pub fn header(&self) -> &[u8] {
        if let Self::File(_, header) = self { header } else { &[] }
    }

    /// Checks whether this is a file with one of `extensions`, ignoring case.
    pub fn has_extension(&self, extensions: &[&str]) -> bool {
        matches!(self, Self::File(file, _) if has_extension(&file.location.name(), extensions))
    }

    pub fn into_file(self) -> Result<InputFile> {
        match self {
            Self::File(file, _) => Ok(file),
            other => Err(Error::format(other.location(), "it is not a file. Check the path")),
        }
    }
}

pub(super) fn has_extension(name: &str, extensions: &[&str]) -> bool {
    let Some((_, actual)) = name.rsplit_once('.') else { return false };
    extensions.iter().any(|extension| actual.eq_ignore_ascii_case(extension))
}

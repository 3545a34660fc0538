//! A path that has been looked at once, so that each format can tell whether it is its own.

use super::input_file::InputFile;
use crate::base::{Error, Result};
use crate::storage::{EntryKind, Location};
use crate::zarr::{Node, open_node};

/// How many bytes at the start of a file are read for the formats to look at.
const HEADER_BYTES: u64 = 1024;

/// What a user gave as a source.
pub(crate) enum Input {
    /// An open file, and its first bytes: [`HEADER_BYTES`] of them, or all if it is shorter.
    File(InputFile, Vec<u8>),
    /// A folder, with its metadata if it is a Zarr array or group.
    Folder(Location, Option<Box<Node>>),
    /// A path that doesn't exist, and so may be a glob or a pattern.
    Missing(Location),
    /// Several paths, as a shell makes of a glob.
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

    /// Its path, or the first of several.
    pub fn location(&self) -> &Location {
        match self {
            Self::File(InputFile { location, .. }, _)
            | Self::Folder(location, _)
            | Self::Missing(location) => location,
            Self::Several(paths) => &paths[0],
        }
    }

    /// The first bytes of a file. Anything else has none.
    pub fn header(&self) -> &[u8] {
        if let Self::File(_, header) = self { header } else { &[] }
    }

    /// Whether it is a file with one of these extensions, in any letter case.
    pub fn has_extension(&self, extensions: &[&str]) -> bool {
        matches!(self, Self::File(file, _) if has_extension(&file.location.name(), extensions))
    }

    /// The open file, for a format that has recognised one.
    pub fn into_file(self) -> Result<InputFile> {
        match self {
            Self::File(file, _) => Ok(file),
            other => Err(Error::format(other.location(), "it is not a file. Check the path")),
        }
    }
}

pub(super) fn has_extension(name: &str, extensions: &[&str]) -> bool {
    name.rsplit_once('.').is_some_and(|(_, own)| extensions.iter().any(|it| own.eq_ignore_ascii_case(it)))
}

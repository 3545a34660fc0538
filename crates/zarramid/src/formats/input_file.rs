//! An input file that any number of threads read by offset.

use std::fmt;

use crate::base::{Error, Result};
use crate::storage::{Location, OpenFile, ReadHint};

/// An open file. It displays as its path.
pub(crate) struct InputFile {
    file: OpenFile,
    pub location: Location,
    pub len: u64,
}

impl InputFile {
    pub fn open(location: &Location) -> Result<Self> {
        let file = location.open_for(ReadHint::Scattered)?.ok_or_else(|| Error::not_found(location))?;
        Ok(Self { len: file.len(), file, location: location.clone() })
    }

    pub fn read_at(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        self.file.read_at(offset, bytes)
    }
}

impl fmt::Display for InputFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.location.fmt(f)
    }
}

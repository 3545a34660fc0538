//! An input file that any number of threads read by offset.

use std::fmt;

use crate::base::{Error, Result};
use crate::storage::{Location, OpenFile, ReadHint};

/// The most bytes in one piece of metadata.
const MAX_METADATA_BYTES: u64 = 256 << 20;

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

    /// Checks that the range lies within the file. `what` names the range in the error.
    pub fn check_range(&self, offset: u64, len: u64, what: impl fmt::Display) -> Result<()> {
        let (end, file_len) = (offset.saturating_add(len), self.len);
        if end > file_len {
            return Err(self.damaged(format_args!("it has {file_len} bytes, but {what} ends at byte {end}")));
        }
        Ok(())
    }

    /// Reads metadata, after checking its offset and length, which come from the file and can't be trusted.
    pub fn read_metadata(&self, offset: u64, len: u64, what: impl fmt::Display) -> Result<Vec<u8>> {
        self.check_range(offset, len, &what)?;
        if len > MAX_METADATA_BYTES {
            let problem = format_args!(
                "{what} has {len} bytes, and metadata is read only up to {} MiB. Export smaller parts",
                MAX_METADATA_BYTES >> 20
            );
            return Err(Error::format(self, problem));
        }
        let mut bytes = vec![0; len as usize];
        self.read_at(offset, &mut bytes)?;
        Ok(bytes)
    }

    /// Reads a whole metadata file that accompanies an image.
    pub fn read_sidecar(path: &Location) -> Result<Vec<u8>> {
        let file = Self::open(path)?;
        file.read_metadata(0, file.len, "the file")
    }

    pub fn damaged(&self, problem: impl fmt::Display) -> Error {
        Error::damaged(self, problem)
    }
}

impl fmt::Display for InputFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.location.fmt(f)
    }
}

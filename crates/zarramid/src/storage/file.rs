//! Files that are open, whose errors name their paths.

use std::io;

use super::location::Location;
use super::store::{FileStamp, Readable, Writable};
use crate::base::Result;

/// A file that is open for reading.
pub(crate) struct OpenFile {
    pub(super) file: Box<dyn Readable>,
    pub location: Location,
}

impl OpenFile {
    pub fn len(&self) -> u64 {
        self.file.len()
    }

    /// If that came along with it.
    pub fn stamp(&self) -> Option<FileStamp> {
        self.file.stamp()
    }

    /// Its bytes from the start on.
    pub fn into_stream(self) -> impl io::Read {
        Stream(self, 0)
    }

    pub fn read_at(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        self.file.read_at(offset, bytes).map_err(self.location.failed("read it"))
    }
}

struct Stream(OpenFile, u64);

impl io::Read for Stream {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let len = (self.0.len() - self.1).min(bytes.len() as u64);
        self.0.file.read_at(self.1, &mut bytes[..len as usize])?;
        self.1 += len;
        Ok(len as usize)
    }
}

/// A file that appears once it is finished.
pub(crate) struct NewFile {
    pub(super) file: Box<dyn Writable>,
    pub location: Location,
}

impl NewFile {
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.append(bytes).map_err(self.location.failed("write it"))
    }

    pub fn sync(&mut self) -> Result<()> {
        self.file.sync().map_err(self.location.failed("flush it to disk"))
    }

    pub fn finish(self) -> Result<()> {
        self.file.finish().map_err(self.location.failed("write it"))
    }
}

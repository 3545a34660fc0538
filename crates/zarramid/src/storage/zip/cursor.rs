//! A stream over a shared file.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::sync::Arc;

use crate::storage::local::read_at;

/// A buffered reader with its own position, which other threads and forked processes can't move.
pub(super) struct Cursor(BufReader<Positioned>);

struct Positioned(Arc<File>, u64);

impl Cursor {
    pub fn new(file: Arc<File>) -> Self {
        Self(BufReader::with_capacity(4096, Positioned(file, 0)))
    }
}

/// A clone starts at offset 0.
impl Clone for Cursor {
    fn clone(&self) -> Self {
        Self::new(self.0.get_ref().0.clone())
    }
}

impl Read for Cursor {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.0.read(bytes)
    }
}

impl Seek for Cursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }

    fn stream_position(&mut self) -> io::Result<u64> {
        self.0.stream_position()
    }
}

impl Read for Positioned {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let len = self.0.metadata()?.len().saturating_sub(self.1).min(bytes.len() as u64);
        read_at(&self.0, self.1, &mut bytes[..len as usize])?;
        self.1 += len;
        Ok(len as usize)
    }
}

impl Seek for Positioned {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(step) => self.1.checked_add_signed(step),
            SeekFrom::End(step) => self.0.metadata()?.len().checked_add_signed(step),
        };
        self.1 = position.ok_or(ErrorKind::InvalidInput)?;
        Ok(self.1)
    }
}

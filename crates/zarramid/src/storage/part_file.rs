//! One large file on a disk, which appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, ErrorKind};

use twox_hash::XxHash3_64;

use super::local::{flush, is_at, lock_file, none_if_missing, rename, start_write_back, write_at};
use super::location::Location;
use super::transaction::busy_error;
use super::types::LockMode;
use crate::base::{Error, Result};

/// A longer name would leave no room for the temporary one, since file systems allow 255 bytes.
const MAX_NAME_BYTES: usize = 240;

/// A file that is written under the hidden name `.NAME.part`. Dropping it unfinished discards it.
pub(crate) struct PartFile {
    file: File,
    part: Location,
    location: Location,
}

impl PartFile {
    /// Starts the file, and discards what a killed run left under its temporary name.
    pub fn create(location: &Location) -> Result<Self> {
        let name = location.name();
        let stem = if name.len() > MAX_NAME_BYTES {
            format!("{:016x}", XxHash3_64::oneshot(name.as_bytes()))
        } else {
            name
        };
        let part = location.sibling(&format!(".{stem}.part"))?;
        part.parent().map_or(Ok(()), |folder| folder.make_folder())?;
        let open = || {
            let mut file = File::options().write(true).create(true).truncate(false).open(part.path())?;
            match lock_file(&file, LockMode::Exclusive)? {
                Some(true) => {}
                Some(false) => return Ok(None),
                // Without locks, another writer may be at work. It keeps its own file, and fails when it finishes.
                None => {
                    drop(file);
                    none_if_missing(fs::remove_file(part.path()))?;
                    file = File::create_new(part.path())?;
                }
            }
            // The previous lock holder may just have renamed the file to its final name.
            is_at(&file, part.path())?.then(|| file.set_len(0).map(|()| file)).transpose()
        };
        let file = open().map_err(part.failed("write it"))?.ok_or_else(|| busy_error(&part))?;
        Ok(Self { file, part, location: location.clone() })
    }

    /// Returns another handle to the file, for writing it as a stream.
    pub fn stream(&self) -> Result<File> {
        self.file.try_clone().map_err(|cause| self.failed(cause))
    }

    pub fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        write_at(&self.file, offset, bytes).map_err(|cause| self.failed(cause))
    }

    /// Starts to flush what is written, so that little is left to wait for at the end.
    pub fn start_write_back(&self) {
        start_write_back(&self.file);
    }

    pub fn failed(&self, cause: io::Error) -> Error {
        Error::io(&self.location, "write it", cause)
    }

    fn is_ours(&self) -> bool {
        is_at(&self.file, self.part.path()).unwrap_or(false)
    }

    /// Gives the file its name, and returns its length. Keeps an existing file unless `replace` is set.
    pub fn finish(self, replace: bool, sync: bool) -> Result<u64> {
        sync.then(|| flush(&self.file)).transpose().map_err(|cause| self.failed(cause))?;
        if !self.is_ours() {
            return Err(busy_error(&self.location));
        }
        let (from, to) = (self.part.path(), self.location.path());
        let named = match replace {
            true => rename(from, to),
            // A link never replaces a file. Some file systems, such as exFAT, have no links.
            false => fs::hard_link(from, to).or_else(|_| match to.symlink_metadata() {
                Ok(_) => Err(ErrorKind::AlreadyExists.into()),
                Err(_) => rename(from, to),
            }),
        };
        let len = named.and_then(|()| self.file.metadata()).map_err(|cause| self.failed(cause))?.len();
        let folder = self.part.parent().filter(|_| sync);
        drop(self);
        folder.map_or(Ok(()), |folder| folder.sync()).map(|()| len)
    }
}

impl Drop for PartFile {
    fn drop(&mut self) {
        if self.is_ours() {
            let _ = fs::remove_file(self.part.path());
        }
    }
}

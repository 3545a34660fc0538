//! The file for what has to wait and doesn't fit in memory. It has no name, so it can't be left behind.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::base::{Error, Result};
use crate::storage::{read_at, write_at};

pub(super) struct Spill {
    folder: PathBuf,
    state: Mutex<SpillState>,
}

#[derive(Default)]
struct SpillState {
    /// It lasts while a slot is in use. Open for longer, it would keep its folder from being removed.
    file: Weak<File>,
    len: u64,
    /// The offsets of slots that are free again, by size.
    free: HashMap<usize, Vec<u64>>,
}

impl Spill {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, state: Mutex::default() }
    }

    fn failed(&self, cause: io::Error) -> Error {
        Error::io(
            self.folder.display(),
            "spill pixels there (more memory avoids that, and temp_dir moves it)",
            cause,
        )
    }

    pub fn reserve(&self, len: usize) -> Result<Slot<'_>> {
        let (size, state) = (size_class(len), &mut *self.state.lock());
        let file = match state.file.upgrade() {
            Some(file) => file,
            None => {
                let file = Arc::new(tempfile::tempfile_in(&self.folder).map_err(|cause| self.failed(cause))?);
                *state = SpillState { file: Arc::downgrade(&file), ..SpillState::default() };
                file
            }
        };
        let offset = match state.free.get_mut(&size).and_then(Vec::pop) {
            Some(offset) => offset,
            None => {
                file.set_len(state.len + size as u64).map_err(|cause| self.failed(cause))?;
                state.len += size as u64;
                state.len - size as u64
            }
        };
        Ok(Slot { spill: self, file, offset, len })
    }
}

/// A stretch of the file, which is free again once this is dropped.
pub(super) struct Slot<'a> {
    spill: &'a Spill,
    file: Arc<File>,
    offset: u64,
    len: usize,
}

impl Slot<'_> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn read(&self, at: usize, bytes: &mut [u8]) -> Result<()> {
        read_at(&self.file, self.offset + at as u64, bytes).map_err(|cause| self.spill.failed(cause))
    }

    pub fn write(&self, at: usize, bytes: &[u8]) -> Result<()> {
        write_at(&self.file, self.offset + at as u64, bytes).map_err(|cause| self.spill.failed(cause))
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.spill.state.lock().free.entry(size_class(self.len)).or_default().push(self.offset);
    }
}

/// Rounds up by at most an eighth, so that buffers of nearly the same size serve each other.
pub(super) fn size_class(len: usize) -> usize {
    len.next_multiple_of((len.next_power_of_two() / 16).max(64))
}

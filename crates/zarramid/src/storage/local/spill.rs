//! The temporary file for parked data beyond the budget. It is unnamed, so a crash can't leave it behind.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::positioned::{read_at, write_at};
use crate::base::{Error, Result};

/// Clones share the file.
#[derive(Clone)]
pub(crate) struct SpillFile {
    folder: Arc<Path>,
    state: Arc<Mutex<SpillState>>,
}

#[derive(Default)]
struct SpillState {
    /// Open only while a slot is in use, since an open file can keep its folder from being removed.
    file: Weak<File>,
    len: u64,
    /// The offsets of slots that are free again, by size.
    free: HashMap<usize, Vec<u64>>,
}

impl SpillFile {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder: folder.into(), state: Arc::default() }
    }

    fn io_error(&self, cause: io::Error) -> Error {
        Error::io(
            self.folder.display(),
            "write temporary pixels here (give more memory, or choose another folder with temp_dir)",
            cause,
        )
    }

    pub fn reserve(&self, len: usize) -> Result<SpillSlot> {
        let (size, state) = (size_class(len), &mut *self.state.lock());
        let file = match state.file.upgrade() {
            Some(file) => file,
            None => {
                let file =
                    Arc::new(tempfile::tempfile_in(&self.folder).map_err(|cause| self.io_error(cause))?);
                *state = SpillState { file: Arc::downgrade(&file), ..SpillState::default() };
                file
            }
        };
        let offset = match state.free.get_mut(&size).and_then(Vec::pop) {
            Some(offset) => offset,
            None => {
                file.set_len(state.len + size as u64).map_err(|cause| self.io_error(cause))?;
                state.len += size as u64;
                state.len - size as u64
            }
        };
        Ok(SpillSlot { spill: self.clone(), file, offset, len })
    }
}

/// A byte range of the spill file, which is freed on drop.
pub(crate) struct SpillSlot {
    spill: SpillFile,
    file: Arc<File>,
    offset: u64,
    len: usize,
}

impl SpillSlot {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn read(&self, at: usize, bytes: &mut [u8]) -> Result<()> {
        read_at(&self.file, self.offset + at as u64, bytes).map_err(|cause| self.spill.io_error(cause))
    }

    pub fn write(&self, at: usize, bytes: &[u8]) -> Result<()> {
        write_at(&self.file, self.offset + at as u64, bytes).map_err(|cause| self.spill.io_error(cause))
    }
}

impl Drop for SpillSlot {
    fn drop(&mut self) {
        self.spill.state.lock().free.entry(size_class(self.len)).or_default().push(self.offset);
    }
}

/// Rounds `len` up by at most an eighth, so that buffers of similar sizes can be reused for each other.
pub(crate) fn size_class(len: usize) -> usize {
    len.next_multiple_of((len.next_power_of_two() / 16).max(64))
}

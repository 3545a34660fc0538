//! Empties the drive's own cache during a write, so that the final sync has less to wait for.
//!
//! This matters most on virtual disks, whose cache is the host's memory. No guarantee rests on it.

use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{Builder, JoinHandle};

use parking_lot::Mutex;

use super::system::{is_on_this_machine, open_unnamed};

const INTERVAL_BYTES: u64 = 16 << 20;
/// A longer write gains little, and each flush costs a hard disk a seek.
const MAX_BYTES: u64 = 2 << 30;

#[derive(Default)]
pub(crate) struct EarlyFlush {
    written: AtomicU64,
    flushing: Mutex<Option<JoinHandle<()>>>,
}

impl EarlyFlush {
    /// Counts `len` bytes that are on their way to the drive of `folder`, and now and then starts a flush.
    pub fn add(&self, folder: &Path, len: u64) {
        let before = self.written.fetch_add(len, Relaxed);
        if before >= MAX_BYTES || before / INTERVAL_BYTES == (before + len) / INTERVAL_BYTES {
            return;
        }
        let mut flushing = self.flushing.lock();
        if flushing.as_ref().is_none_or(JoinHandle::is_finished) {
            // Syncing any file flushes the drive. Syncing a chunk could hide a write error from the final sync.
            let empty = open_unnamed(folder).filter(is_on_this_machine);
            *flushing = empty.and_then(|file| Builder::new().spawn(move || drop(file.sync_data())).ok());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flushes_start_at_intervals_until_the_limit_and_leave_no_file() {
        let (folder, flush) = (tempfile::tempdir().unwrap(), EarlyFlush::default());
        let is_possible = open_unnamed(folder.path()).is_some_and(|file| is_on_this_machine(&file));
        let steps =
            [(INTERVAL_BYTES - 1, false), (1, true), (1, false), (MAX_BYTES, true), (MAX_BYTES, false)];
        for (len, is_due) in steps {
            flush.add(folder.path(), len);
            let started = flush.flushing.lock().take().map(|thread| thread.join().unwrap());
            assert_eq!(started.is_some(), is_due && is_possible);
        }
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}

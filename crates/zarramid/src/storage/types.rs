//! The values and open files that stores hand out.

use std::io;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum EntryKind {
    File,
    Folder,
}

/// What tells one state of a file from another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FileStamp {
    pub len: u64,
    /// Nanoseconds since 1970. In a bucket, the fraction of a second stands for the contents.
    pub modified: u64,
}

/// What is going to be read of a file, which a remote store fetches as it opens it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReadHint {
    Whole,
    /// So many bytes at its start, and then some ranges.
    Start(u64),
    End(u64),
    /// Any parts, among them many small ones that lie close together.
    Scattered,
}

/// Whom a lock keeps out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum LockMode {
    /// All other threads and processes.
    Exclusive,
    /// Only those that want it to themselves.
    Shared,
}

/// A lock, which is held until this is dropped or the process dies.
pub(crate) type LockGuard = Box<dyn Send + Sync>;

/// What became of an attempt to lock.
pub(crate) enum LockAttempt {
    Held(LockGuard),
    Busy,
    /// The file system has no locks.
    Unsupported,
}

/// A file as it was when it was opened.
pub(crate) trait Readable: Send + Sync {
    fn len(&self) -> u64;

    /// If that came along with it.
    fn stamp(&self) -> Option<FileStamp> {
        None
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()>;
}

/// A file being written. If it is dropped unfinished, it leaves nothing behind.
pub(crate) trait Writable: Send {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()>;

    /// Waits until its bytes so far are on disk.
    fn sync(&mut self) -> io::Result<()>;

    fn finish(self: Box<Self>) -> io::Result<()>;
}

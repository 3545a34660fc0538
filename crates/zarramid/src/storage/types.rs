//! Types that appear in the store traits.

use std::io;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum EntryKind {
    File,
    Folder,
}

/// A file's size and modification time, used to detect changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FileStamp {
    pub len: u64,
    /// Nanoseconds since 1970. For a remote file, the sub-second part is a hash of the ETag.
    pub modified: u64,
}

/// Tells a file's contents from all that it has later.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct FileVersion {
    pub stamp: FileStamp,
    /// The inode's number and the time of its last change, where there are such.
    pub(super) inode: [u64; 2],
}

/// Whether a file's time, in nanoseconds, is so close to `now` that a further change may get the same time.
pub(super) fn is_recent(changed: u64, now: SystemTime) -> bool {
    let (changed, now) = (Duration::from_nanos(changed), now.duration_since(UNIX_EPOCH));
    // A clock that gives fractions of a second ticks at least every 16 ms.
    let resolution = Duration::from_millis(if changed.subsec_nanos() == 0 { 3000 } else { 50 });
    changed.abs_diff(now.unwrap_or_default()) < resolution
}

/// Whether a server's file was surely written before a `time` on that server's clock. Both are in nanoseconds.
///
/// Times are whole seconds, and may come from several machines. A file without one has the second 0.
pub(crate) fn is_surely_before(modified: u64, time: u64) -> bool {
    let [modified, time] = [modified, time].map(|nanoseconds| Duration::from_nanos(nanoseconds).as_secs());
    modified > 0 && modified + 3 <= time
}

/// Files at any depth in a folder, by their relative paths.
pub(crate) type FileList = Vec<(String, FileStamp)>;

/// The expected access pattern, which tells a remote store what to prefetch on open.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReadHint {
    Whole,
    /// Probably no bytes, but only the file's version.
    Nothing,
    /// This many bytes at the start, followed by range reads.
    Start(u64),
    /// The bytes from the first offset up to the second.
    Range(u64, u64),
    /// This many bytes at the end, followed by range reads.
    End(u64),
    /// Random access, with many small reads close together.
    Scattered,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum LockMode {
    /// Excludes all other threads and processes.
    Exclusive,
    /// Excludes only exclusive holders.
    Shared,
}

/// Holds a lock until the guard is dropped or the process dies.
pub(crate) type LockGuard = Box<dyn Send + Sync>;

pub(crate) enum LockAttempt {
    Held(LockGuard),
    Busy,
    /// The file system has no locks.
    Unsupported,
}

/// A file that is open for reading, in the version that was opened.
pub(crate) trait Readable: Send + Sync {
    fn len(&self) -> u64;

    /// Returns the size and modification time, if the open call gave them.
    fn stamp(&self) -> Option<FileStamp> {
        None
    }

    /// Returns `None` if a later change could go unnoticed.
    fn version(&self) -> Option<FileVersion> {
        None
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()>;
}

/// Waits for a file that is being opened in the background. Dropping it cancels the request.
pub(crate) type PendingOpen = Box<dyn FnOnce() -> io::Result<Option<Box<dyn Readable>>>>;

/// A file being written. Dropping it unfinished discards it.
pub(crate) trait Writable: Send {
    /// States the greatest length that the file can reach. Call it before the first append.
    fn expect_len(&mut self, _max_len: u64) {}
    fn append(&mut self, bytes: &[u8]) -> io::Result<()>;

    /// Waits until the bytes written so far are on disk.
    fn sync(&mut self) -> io::Result<()>;

    fn finish(self: Box<Self>) -> io::Result<()>;
}

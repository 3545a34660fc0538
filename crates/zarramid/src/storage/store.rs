//! The operations that a store offers.

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::remote;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum EntryKind {
    File,
    Folder,
}

/// Whether a file manager made a file of this name, and nobody meant to.
pub(crate) fn is_left_by_desktop(name: &str) -> bool {
    name.starts_with("._")
        || [".DS_Store", "Thumbs.db", "desktop.ini", "__MACOSX"]
            .iter()
            .any(|it| name.eq_ignore_ascii_case(it))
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

/// A hierarchy of files. Absence is never an error: it is `None`, an empty list, or nothing to do.
pub(crate) trait Store: Send + Sync {
    fn kind(&self, path: &Path) -> io::Result<Option<EntryKind>>;

    fn stamp(&self, path: &Path) -> io::Result<Option<FileStamp>>;

    /// A number that stays while a folder is changed, and not when it is replaced; if the store has such.
    fn identity(&self, path: &Path) -> io::Result<Option<u64>>;

    /// The names in a folder, in any order.
    fn list(&self, path: &Path) -> io::Result<Vec<String>>;

    fn open(&self, path: &Path, reading: ReadHint) -> io::Result<Option<Box<dyn Readable>>>;

    /// Whether it is one file, which is never changed.
    fn is_archive(&self) -> bool {
        false
    }

    /// Itself, if it is a bucket or a web server.
    fn remote(&self) -> Option<&remote::Remote> {
        None
    }

    /// Starts a file that appears at `path`, whole, once it is finished. Until then it is in the
    /// folder `workspace`, which must exist. With `write_back`, it then starts on its way to disk.
    fn create(&self, path: &Path, workspace: &Path, write_back: bool) -> io::Result<Box<dyn Writable>>;

    /// Adds to the end of a file, which is made if need be; its folder is not.
    fn append(&self, path: &Path, bytes: &[u8]) -> io::Result<()>;

    /// Changes one byte of a file in place, if it holds `old` and has no other name, and says whether it did.
    /// Readers, and a loss of power, find it whole: as it was, or as it becomes.
    fn amend(&self, path: &Path, old: &[u8], offset: usize, byte: u8) -> io::Result<bool>;

    /// Makes a folder and those above it.
    fn make_folder(&self, path: &Path) -> io::Result<()>;

    /// Moves a file or folder in one step. A file replaces a file.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Gives a file a second name, without reading it. Not every store can.
    fn link(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Removes a file, or a folder with all in it. Links are removed, never followed.
    fn remove(&self, path: &Path) -> io::Result<()>;

    /// Removes a folder if it is empty, and says whether it did.
    fn remove_if_empty(&self, path: &Path) -> bool;

    /// Waits until a file's bytes, or a folder's names, are on disk.
    fn sync(&self, path: &Path) -> io::Result<()>;

    /// Makes this machine ask the server again what is in a folder, if it keeps a cache of that.
    fn revalidate(&self, _folder: &Path) {}

    /// Gives a folder a new time of change, as far as the store has such times.
    fn touch(&self, _folder: &Path) {}

    /// Tries to lock a file, which is made if need be.
    fn lock(&self, path: &Path, access: LockMode) -> io::Result<LockAttempt>;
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

//! Where files live. [`Store`] is the little that the engine asks of a file system, and
//! [`Location`] is a path in one, whose errors name that path.

#[cfg(test)]
mod faulty;
mod local;
mod location;
mod lock;
mod positioned;

use std::{io, path::Path};

use serde::{Deserialize, Serialize};

#[cfg(test)]
pub(crate) use faulty::Faulty;
pub(crate) use location::{Location, NewFile, OpenFile};
pub(crate) use positioned::{read_at, write_at};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    File,
    Folder,
}

/// What tells one state of a file from another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub len: u64,
    /// Nanoseconds since 1970.
    pub modified: u64,
}

/// What became of an attempt to lock.
pub(crate) enum Locking {
    /// The lock is held until this is dropped, or the process dies.
    Held(Box<dyn Send + Sync>),
    Busy,
    /// The file system has no locks.
    Unsupported,
}

/// A hierarchy of files. Absence is never an error: it is `None`, an empty list, or nothing to do.
pub(crate) trait Store: Send + Sync {
    fn kind(&self, path: &Path) -> io::Result<Option<Kind>>;

    fn stamp(&self, path: &Path) -> io::Result<Option<Stamp>>;

    /// The names in a folder, in any order.
    fn list(&self, path: &Path) -> io::Result<Vec<String>>;

    fn open(&self, path: &Path) -> io::Result<Option<Box<dyn Readable>>>;

    /// Starts a file that appears at `path`, whole, once it is finished. Until then it is in the
    /// folder `workspace`, which must exist. With `write_back`, it then starts on its way to disk.
    fn create(&self, path: &Path, workspace: &Path, write_back: bool) -> io::Result<Box<dyn Writable>>;

    /// Adds to the end of a file, which is made if need be; its folder is not.
    fn append(&self, path: &Path, bytes: &[u8]) -> io::Result<()>;

    /// Makes a folder and those above it.
    fn make_folder(&self, path: &Path) -> io::Result<()>;

    /// Moves a file or folder in one step. A file replaces a file.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Removes a file, or a folder with all in it. Links are removed, never followed.
    fn remove(&self, path: &Path) -> io::Result<()>;

    /// Removes a folder if it is empty, and says whether it did.
    fn remove_if_empty(&self, path: &Path) -> bool;

    /// Waits until a file's bytes, or a folder's names, are on disk.
    fn sync(&self, path: &Path) -> io::Result<()>;

    /// Tries to lock a file, which is made if need be, against all other threads and processes.
    fn lock(&self, path: &Path) -> io::Result<Locking>;
}

/// A file as it was when it was opened.
pub(crate) trait Readable: Send {
    fn len(&self) -> u64;

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()>;
}

/// A file being written. If it is dropped unfinished, it leaves nothing behind.
pub(crate) trait Writable: Send {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()>;

    fn finish(self: Box<Self>) -> io::Result<()>;
}

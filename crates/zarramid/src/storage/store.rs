//! What a store can do, as one trait for each capability.
//!
//! | Store | [`ReadStore`] | [`ListStore`] | [`WriteStore`] | [`FileSystem`] |
//! |---|---|---|---|---|
//! | Disk | yes | yes | yes | yes |
//! | Bucket | yes | yes | yes | |
//! | Zip file | yes | yes | | |
//! | Web server | yes | | | |
//!
//! A missing file is never an error: it is `None`, an empty list, or nothing to do.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::remote::{StorageOptions, UploadQueue};
use super::types::{EntryKind, FileStamp, LockAttempt, LockMode, ReadHint, Readable, Writable};
use crate::base::Result;

/// How a store behaves, where that matters to the code that uses it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Capabilities {
    /// How many requests are worth making at the same time.
    pub concurrency: usize,
    /// If files are sent and fetched through memory: the size of one part of a large file.
    pub part_bytes: Option<usize>,
    /// Whether a finished file can still be lost with the power, until it has been synced.
    pub needs_sync: bool,
    /// Whether a file or a folder moves in one step.
    pub atomic_rename: bool,
    /// Whether writers can share a node, and lock its files one by one.
    pub shared_locks: bool,
    /// Whether a lock is sure to hold on every machine, and to stop a writer that has lost it.
    pub global_locks: bool,
    /// Whether a folder has a modification time.
    pub folder_times: bool,
    /// By how much a modification time can be off, in nanoseconds.
    pub time_error: u64,
}

/// Reads files. Every store can do this.
pub(crate) trait ReadStore: Send + Sync {
    fn capabilities(&self) -> Capabilities;

    fn kind(&self, path: &Path) -> io::Result<Option<EntryKind>>;

    fn is_file(&self, path: &Path) -> io::Result<bool> {
        Ok(self.kind(path)? == Some(EntryKind::File))
    }

    fn stamp(&self, path: &Path) -> io::Result<Option<FileStamp>>;

    /// The stamp for a caller that asks often. It may be up to a second old.
    fn recent_stamp(&self, path: &Path) -> io::Result<Option<FileStamp>> {
        self.stamp(path)
    }

    fn open(&self, path: &Path, hint: ReadHint) -> io::Result<Option<Box<dyn Readable>>>;

    fn join(&self, folder: &Path, relative: &str) -> PathBuf {
        folder.join(relative)
    }

    fn parent<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        path.parent()
    }

    /// Fails if `path` can't be used, for example without credentials. It makes no request.
    fn check(&self, _path: &Path) -> Result<()> {
        Ok(())
    }

    /// The options with which another process reaches this store.
    fn options(&self) -> StorageOptions {
        StorageOptions::default()
    }

    fn as_list(&self) -> Option<&dyn ListStore>;

    fn as_write(&self) -> Option<&dyn WriteStore> {
        None
    }

    fn as_file_system(&self) -> Option<&dyn FileSystem> {
        None
    }
}

/// Lists folders.
pub(crate) trait ListStore {
    /// The names in a folder, in any order.
    fn list(&self, folder: &Path) -> io::Result<Vec<String>>;

    /// Calls `visit` with the relative path of each file at any depth, until it returns false.
    /// `None` if the store has no such listing, so that folders have to be listed one by one.
    fn walk(
        &self,
        _folder: &Path,
        _visit: &mut dyn FnMut(String, FileStamp) -> bool,
    ) -> Option<io::Result<()>> {
        None
    }
}

/// Writes, removes and locks files.
pub(crate) trait WriteStore {
    /// Starts a file that appears at `path`, complete, once it is finished. Until then it may be in the
    /// folder `workspace`, which must exist. With `write_back`, its bytes start on their way to disk at once.
    fn create(&self, path: &Path, workspace: &Path, write_back: bool) -> io::Result<Box<dyn Writable>>;

    /// Adds to the end of a small file, which is created if it is missing. Its folder must exist.
    fn append(&self, path: &Path, bytes: &[u8]) -> io::Result<()>;

    /// Returns the contents of a file, which start with the `bytes` of the first caller.
    fn write_once(&self, path: &Path, bytes: &[u8]) -> io::Result<Vec<u8>>;

    /// Copies a file without reading it: as a hard link, or on the server.
    fn link(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Moves a file or a folder. See [`Capabilities::atomic_rename`].
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Removes a file, or a folder with all that is in it. Links are removed, never followed.
    fn remove(&self, path: &Path) -> io::Result<()>;

    /// Tries to lock a file, which is created if it is missing.
    fn lock(&self, path: &Path, mode: LockMode) -> io::Result<LockAttempt>;

    fn is_locked(&self, path: &Path) -> io::Result<bool>;

    fn as_object_store(&self) -> Option<&dyn ObjectStorage> {
        None
    }
}

/// Works on many objects at once, or in the background, where each request is slow.
pub(crate) trait ObjectStorage: Sync {
    /// Starts an upload that goes on in the background. It may replace an object only while `marker` exists.
    fn create_queued(
        &self,
        queue: &Arc<UploadQueue>,
        path: &Path,
        marker: &Path,
    ) -> io::Result<Box<dyn Writable>>;

    /// Adds to the queue's log: a series of objects whose names start with `path`.
    fn append_queued(&self, queue: &Arc<UploadQueue>, path: &Path, bytes: &[u8]) -> io::Result<()>;

    fn remove_queued(&self, queue: &Arc<UploadQueue>, path: &Path) -> io::Result<()>;

    /// Removes the objects below `folder` whose relative paths pass `filter`.
    fn remove_below(&self, folder: &Path, filter: &dyn Fn(&str) -> bool) -> io::Result<()>;

    /// Copies the objects below `from` whose relative paths pass `filter`, and returns the other paths.
    fn copy_below(&self, from: &Path, to: &Path, filter: &dyn Fn(&str) -> bool) -> io::Result<Vec<String>>;
}

/// Has real folders, and files that can be changed in place.
pub(crate) trait FileSystem {
    /// Creates a folder and those above it.
    fn make_folder(&self, path: &Path) -> io::Result<()>;

    /// Removes a folder if it is empty, and returns whether it did.
    fn remove_if_empty(&self, path: &Path) -> bool;

    /// A number that stays the same while a folder is changed, and differs once it is replaced.
    fn identity(&self, path: &Path) -> io::Result<Option<u64>>;

    /// Changes one byte in place if the file holds `old` and has no other hard link, and returns whether it did.
    /// A reader, or a loss of power, sees either the old file or the new one.
    fn amend(&self, path: &Path, old: &[u8], offset: usize, byte: u8) -> io::Result<bool>;

    /// Waits until the bytes of a file, or the names in a folder, are on disk.
    fn sync(&self, path: &Path) -> io::Result<()>;

    /// Drops what this machine has cached about a folder on a file server.
    fn revalidate(&self, _folder: &Path) {}

    /// Sets the modification time of a folder to now.
    fn touch(&self, _folder: &Path) {}
}

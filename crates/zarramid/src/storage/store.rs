//! What a store can do, as one trait for each capability.
//!
//! | Store | [`ReadStore`] | [`ListStore`] | [`WriteStore`] | [`FileSystem`] | [`ObjectStorage`] |
//! |---|---|---|---|---|---|
//! | Disk | yes | yes | yes | yes | |
//! | Bucket | yes | yes | yes | | yes |
//! | Zip file | yes | yes | | | |
//! | Web server | yes | | | | |
//!
//! A missing file is never an error: it is `None`, an empty list, or nothing to do.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::remote::{StorageOptions, UploadQueue};
use super::types::{
    EntryKind, FileList, FileStamp, LockAttempt, LockMode, PendingOpen, ReadHint, Readable, Writable,
};
use crate::base::Result;

/// How a store behaves, where that matters to the code that uses it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Capabilities {
    /// How many requests are worth making at the same time.
    pub concurrency: usize,
    /// The part size for large files, if transfers are buffered in memory.
    pub part_bytes: Option<usize>,
    /// Whether a power cut can lose a finished file that has not been synced.
    pub needs_sync: bool,
    /// Whether renaming a file or folder is atomic.
    pub atomic_rename: bool,
    /// Whether writers can share a node, and lock its files one by one.
    pub shared_locks: bool,
    /// Whether a lock always holds across machines, and stops a writer that has lost it.
    pub global_locks: bool,
    /// Whether a folder has a modification time.
    pub folder_times: bool,
    /// The maximum error of a modification time, in nanoseconds.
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

    /// Like [`stamp`](Self::stamp), but may return a cached value that is up to a second old.
    fn recent_stamp(&self, path: &Path) -> io::Result<Option<FileStamp>> {
        self.stamp(path)
    }

    /// Like [`stamp`](Self::stamp), with the server's time in nanoseconds if it tells that.
    fn dated_stamp(&self, path: &Path) -> io::Result<(Option<FileStamp>, Option<u64>)> {
        Ok((self.stamp(path)?, None))
    }

    fn open(&self, path: &Path, hint: ReadHint) -> io::Result<Option<Box<dyn Readable>>>;

    /// Starts to open a file in the background, if there is room for `len` more bytes in flight.
    fn prefetch(&self, _path: &Path, _hint: ReadHint, _len: usize) -> Option<PendingOpen> {
        None
    }

    fn join(&self, folder: &Path, relative: &str) -> PathBuf {
        folder.join(relative)
    }

    fn parent<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        path.parent()
    }

    /// Fails if `path` can't be used, for example without credentials. Sends no request.
    fn check(&self, _path: &Path) -> Result<()> {
        Ok(())
    }

    /// Returns the options that another process needs to reach this store.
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
    /// Returns the names in a folder, in any order.
    fn list(&self, folder: &Path) -> io::Result<Vec<String>>;

    /// Returns the files at any depth, if one request lists them all.
    fn few_files(&self, _folder: &Path) -> io::Result<Option<FileList>> {
        Ok(None)
    }

    /// Calls `visit` with the relative path of each file at any depth, until `visit` returns false. Returns
    /// `None` if the store has no recursive listing.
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
    /// Starts a file that appears atomically at `path` when it is finished. Until then it may be kept in the
    /// folder `workspace`, which must exist. With `write_back`, each write starts a flush to disk.
    fn create(&self, path: &Path, workspace: &Path, write_back: bool) -> io::Result<Box<dyn Writable>>;

    /// Appends to a small file, which is created if it is missing. Its folder must exist.
    fn append(&self, path: &Path, bytes: &[u8]) -> io::Result<()>;

    /// Offers `bytes` for the file, and returns its contents, which start with the first caller's bytes.
    fn write_once(&self, path: &Path, bytes: &[u8]) -> io::Result<Vec<u8>>;

    /// Copies a file without reading it: as a hard link, or on the server.
    fn link(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Moves a file or a folder. See [`Capabilities::atomic_rename`].
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Removes a file, or a folder recursively. Links are removed, never followed.
    fn remove(&self, path: &Path) -> io::Result<()>;

    /// Tries to lock a file, which is created if it is missing.
    fn lock(&self, path: &Path, mode: LockMode) -> io::Result<LockAttempt>;

    fn is_locked(&self, path: &Path) -> io::Result<bool>;

    fn as_object_store(&self) -> Option<&dyn ObjectStorage> {
        None
    }
}

/// Batched and background operations for object stores, where each request is slow.
pub(crate) trait ObjectStorage: Sync {
    /// Starts a background upload, which may replace an existing object only while `marker` exists.
    fn create_queued(
        &self,
        queue: &Arc<UploadQueue>,
        path: &Path,
        marker: &Path,
    ) -> io::Result<Box<dyn Writable>>;

    /// Appends to the queue's log: a series of objects whose names start with `path`.
    fn append_queued(&self, queue: &Arc<UploadQueue>, path: &Path, bytes: &[u8]) -> io::Result<()>;

    fn remove_queued(&self, queue: &Arc<UploadQueue>, path: &Path) -> io::Result<()>;

    /// Removes one object, without looking for a folder of that name.
    fn remove_file(&self, path: &Path) -> io::Result<()>;

    /// Removes the objects below `folder` whose relative paths pass `filter`. Lists them unless they are `known`.
    fn remove_below(
        &self,
        folder: &Path,
        known: Option<FileList>,
        filter: &dyn Fn(&str) -> bool,
    ) -> io::Result<()>;

    /// Copies objects as [`remove_below`](Self::remove_below) picks them, and returns the other paths.
    fn copy_below(
        &self,
        from: &Path,
        to: &Path,
        known: Option<FileList>,
        filter: &dyn Fn(&str) -> bool,
    ) -> io::Result<Vec<String>>;
}

/// Operations that need real folders, or files that can be changed in place.
pub(crate) trait FileSystem {
    /// Creates a folder and any missing parents.
    fn make_folder(&self, path: &Path) -> io::Result<()>;

    /// Whether a folder is known to be on a disk of this machine, where a lock keeps out all other writers.
    fn is_on_this_machine(&self, path: &Path) -> bool;

    /// Like [`WriteStore::create`], but the file has no name until it is finished, if possible. That needs no move
    /// between folders, of which Linux makes one at a time. But checking that `workspace` still exists is
    /// then a step of its own, which a writer that takes over could overtake.
    fn create_unnamed(
        &self,
        path: &Path,
        workspace: &Path,
        write_back: bool,
    ) -> io::Result<Box<dyn Writable>>;

    fn remove_if_empty(&self, path: &Path) -> bool;

    /// Returns an id that changes only when the folder is replaced.
    fn identity(&self, path: &Path) -> io::Result<Option<u64>>;

    /// Changes one byte in place if the file's contents are `old` and it has no other hard link. Returns
    /// whether it did. The change is atomic for readers and across a power cut.
    fn patch_byte(&self, path: &Path, old: &[u8], offset: usize, byte: u8) -> io::Result<bool>;

    /// Waits until the bytes of a file, or the names in a folder, are on disk.
    fn sync(&self, path: &Path) -> io::Result<()>;

    /// Drops this machine's cached listing of a folder on a file server.
    fn revalidate(&self, _folder: &Path) {}

    /// Sets the modification time of a folder to now.
    fn touch(&self, _folder: &Path) {}
}

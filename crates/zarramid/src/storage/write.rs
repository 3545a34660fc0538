//! Writing, moving, removing and locking at a [`Location`].

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;

use super::location::Location;
use super::remote::UploadQueue;
use super::store::{ObjectStorage, WriteStore};
use super::types::{EntryKind, FileList, LockAttempt, LockMode, Writable};
use crate::base::{ErrorKind, Result, Workers};

/// The object whose presence marks a folder, in a store without real folders.
const FOLDER_MARKER: &str = ".open";

impl Location {
    /// Runs a write operation of the store on this path.
    fn with_write_store<T>(
        &self,
        action: &'static str,
        operation: impl FnOnce(&dyn WriteStore, &Path) -> io::Result<T>,
    ) -> Result<T> {
        let store = self.store.as_write().ok_or(io::ErrorKind::ReadOnlyFilesystem.into());
        store.and_then(|store| operation(store, &self.path)).map_err(self.failed(action))
    }

    pub(super) fn object_store(&self) -> Option<&dyn ObjectStorage> {
        self.store.as_write()?.as_object_store()
    }

    /// Starts a file that appears atomically when it is finished. See [`WriteStore::create`].
    pub fn create(&self, workspace: &Self, write_back: bool) -> Result<NewFile> {
        let file =
            self.with_write_store("write it", |store, path| store.create(path, &workspace.path, write_back))?;
        Ok(NewFile { file, location: self.clone() })
    }

    /// Like [`create`](Self::create), but a bucket uploads the file in the background: wait on `queue` for
    /// it. `workspace` must be [marked](Self::mark_folder).
    pub fn create_queued(
        &self,
        queue: &Arc<UploadQueue>,
        workspace: &Self,
        write_back: bool,
    ) -> Result<NewFile> {
        let Some(objects) = self.object_store() else { return self.create(workspace, write_back) };
        queue.check()?;
        let file = objects.create_queued(queue, &self.path, &workspace.join(FOLDER_MARKER).path);
        Ok(NewFile { file: file.map_err(self.failed("write it"))?, location: self.clone() })
    }

    /// Like [`create`](Self::create), for a writer that no other can take over from. See `FileSystem::create_unnamed`.
    pub fn create_unnamed(&self, workspace: &Self, write_back: bool) -> Result<NewFile> {
        let Some(disk) = self.store.as_file_system() else { return self.create(workspace, write_back) };
        let file =
            disk.create_unnamed(&self.path, &workspace.path, write_back).map_err(self.failed("write it"))?;
        Ok(NewFile { file, location: self.clone() })
    }

    pub fn is_on_this_machine(&self) -> bool {
        self.store.as_file_system().is_some_and(|disk| disk.is_on_this_machine(&self.path))
    }

    /// Writes a whole file atomically.
    pub fn write(&self, bytes: &[u8], workspace: &Self) -> Result<()> {
        self.write_durably(bytes, workspace, false)
    }

    /// Like [`write`](Self::write). With `sync`, syncs the file before the rename and its folder afterwards.
    pub fn write_durably(&self, bytes: &[u8], workspace: &Self, sync: bool) -> Result<()> {
        let mut file = self.create(workspace, sync)?;
        file.append(bytes)?;
        sync.then(|| file.sync()).transpose()?;
        file.finish()?;
        self.parent().filter(|_| sync).map_or(Ok(()), |folder| folder.sync())
    }

    pub fn append(&self, bytes: &[u8]) -> Result<()> {
        self.with_write_store("write it", |store, path| store.append(path, bytes))
    }

    /// Appends to the log of `queue`. In a bucket, the log is several objects with this name as their prefix.
    pub fn append_queued(&self, queue: &Arc<UploadQueue>, bytes: &[u8]) -> Result<()> {
        let Some(objects) = self.object_store() else { return self.append(bytes) };
        objects.append_queued(queue, &self.path, bytes).map_err(self.failed("write it"))
    }

    /// Stores `bytes` if this is the first call for the file, and returns whether the first call gave the
    /// same bytes. All callers must give the same number of bytes.
    pub fn write_once(&self, bytes: &[u8]) -> Result<bool> {
        Ok(self.with_write_store("write it", |store, path| store.write_once(path, bytes))?.starts_with(bytes))
    }

    /// Changes one byte in place if the store can, and returns whether it did. See `FileSystem::patch_byte`.
    pub fn patch_byte(&self, old: &[u8], offset: usize, byte: u8) -> Result<bool> {
        self.store
            .as_file_system()
            .map_or(Ok(false), |disk| disk.patch_byte(&self.path, old, offset, byte))
            .map_err(self.failed("write it"))
    }

    pub fn make_folder(&self) -> Result<()> {
        self.with_write_store("create it", |_, path| {
            self.store.as_file_system().map_or(Ok(()), |disk| disk.make_folder(path))
        })
    }

    /// Creates a folder that [`is_marked`](Self::is_marked) finds while it is empty, even in a bucket.
    pub fn mark_folder(&self) -> Result<()> {
        if self.store.as_file_system().is_some() {
            self.make_folder()
        } else {
            self.join(FOLDER_MARKER).write(&[], self)
        }
    }

    pub fn is_marked(&self) -> Result<bool> {
        if self.store.as_file_system().is_some() { self.exists() } else { self.join(FOLDER_MARKER).is_file() }
    }

    pub fn rename(&self, to: &Self) -> Result<()> {
        self.with_write_store("move it", |store, path| store.rename(path, &to.path))
    }

    /// Copies a file as a hard link or on the server. Fails on file systems without hard links.
    pub fn link(&self, to: &Self) -> Result<()> {
        self.with_write_store("link it", |store, path| store.link(path, &to.path))
    }

    pub fn remove(&self) -> Result<()> {
        self.with_write_store("remove it", |store, path| store.remove(path))
    }

    /// Like [`remove`](Self::remove), but spares a bucket the search for a folder of this name.
    pub fn remove_file(&self) -> Result<()> {
        let Some(objects) = self.object_store() else { return self.remove() };
        objects.remove_file(&self.path).map_err(self.failed("remove it"))
    }

    pub fn remove_queued(&self, queue: &Arc<UploadQueue>) -> Result<()> {
        let Some(objects) = self.object_store() else { return self.remove() };
        objects.remove_queued(queue, &self.path).map_err(self.failed("remove it"))
    }

    pub fn remove_if_empty(&self) -> bool {
        self.store.as_file_system().is_some_and(|disk| disk.remove_if_empty(&self.path))
    }

    /// Removes a file, and the folders below `top` that this leaves empty.
    pub fn remove_with_empty_folders(&self, top: &Self) -> Result<()> {
        self.remove()?;
        let has_folders = self.store.as_file_system().is_some();
        for folder in self.folders_within(top).filter(|folder| has_folders && folder != top) {
            if !folder.remove_if_empty() && folder.exists()? {
                break;
            }
        }
        Ok(())
    }

    /// Removes the entries of this folder, except those whose names pass `is_kept`.
    ///
    /// `known` may be the result of [`few_files`](Self::few_files), which saves a listing.
    pub fn remove_all_but(&self, known: Option<FileList>, is_kept: impl Fn(&str) -> bool) -> Result<()> {
        let Some(objects) = self.object_store() else {
            return self
                .list()?
                .iter()
                .filter(|name| !is_kept(name))
                .try_for_each(|name| self.join(name).remove());
        };
        objects
            .remove_below(&self.path, known, &|path| !is_kept(path.split('/').next().unwrap_or(path)))
            .map_err(self.failed("clear it"))
    }

    /// Waits until the bytes of a file, or the names in a folder, are on disk.
    pub fn sync(&self) -> Result<()> {
        self.store
            .as_file_system()
            .map_or(Ok(()), |disk| disk.sync(&self.path))
            .map_err(self.failed("flush it to disk"))
    }

    pub fn sync_if_there(&self) -> Result<()> {
        match self.sync() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }

    /// Sets the modification time of this folder to now, if it has one.
    pub fn touch(&self) {
        self.store.as_file_system().inspect(|disk| disk.touch(&self.path));
    }

    pub(super) fn lock(&self, mode: LockMode) -> Result<LockAttempt> {
        self.with_write_store("lock it", |store, path| store.lock(path, mode))
    }

    pub(super) fn is_locked(&self) -> bool {
        self.with_write_store("lock it", |store, path| store.is_locked(path)).unwrap_or(false)
    }
}

/// A file being written, which appears atomically on [`finish`](Self::finish).
pub(crate) struct NewFile {
    pub(super) file: Box<dyn Writable>,
    pub location: Location,
}

impl NewFile {
    /// States the greatest length that the file can reach. Call it before the first append.
    pub fn expecting(mut self, max_len: u64) -> Self {
        self.file.expect_len(max_len);
        self
    }
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.append(bytes).map_err(self.location.failed("write it"))
    }

    pub fn sync(&mut self) -> Result<()> {
        self.file.sync().map_err(self.location.failed("flush it to disk"))
    }

    pub fn finish(self) -> Result<()> {
        self.file.finish().map_err(self.location.failed("write it"))
    }
}

/// Syncs the folders that contain `files`, up to and including `top`.
pub(crate) fn sync_folders<'a>(files: impl IntoIterator<Item = &'a Location>, top: &Location) -> Result<()> {
    let folders = files.into_iter().flat_map(|file| file.folders_within(top));
    let distinct = BTreeMap::from_iter(folders.map(|folder| (folder.path.clone(), folder)));
    // A folder may have been removed because it became empty.
    distinct.values().try_for_each(Location::sync_if_there)
}

pub(crate) fn sync_tree(location: &Location, workers: &Workers) -> Result<()> {
    if !location.capabilities().needs_sync {
        return Ok(());
    }
    workers.check()?;
    match location.kind()? {
        None => return Ok(()),
        Some(EntryKind::Folder) => {
            location.list()?.par_iter().try_for_each(|name| sync_tree(&location.join(name), workers))?
        }
        Some(EntryKind::File) => {}
    }
    location.sync()
}

/// Replaces small files without waiting for the disk. A background thread then syncs them.
pub(crate) fn replace_and_sync_later(files: Vec<(Location, Vec<u8>)>, workspace: &Location) -> Result<()> {
    let mut replaced = Vec::new();
    for (file, bytes) in files {
        // Freeing the old file's blocks can also wait for the disk, so keep it open until the sync.
        // Windows may not replace an open file.
        let keep_open = || if cfg!(windows) { Ok(None) } else { file.open() };
        let old = file.capabilities().needs_sync.then(keep_open).transpose()?;
        let mut new = file.create(workspace, true)?;
        new.append(&bytes).and_then(|()| new.finish())?;
        replaced.extend(old.map(|old| (file, old)));
    }
    if !replaced.is_empty() {
        let sync = || replaced.into_iter().for_each(|(file, _old)| drop(file.sync()));
        // If the thread can't be started, the operating system still flushes the files eventually.
        drop(std::thread::Builder::new().spawn(sync));
    }
    Ok(())
}

//! The store traits, implemented with system calls.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::files::{
    LocalFile, TempFile, nanoseconds, rename, retry_if_in_use, retry_if_raced, stamp_of, with_parent_folder,
};
use super::lock::try_lock;
use super::names::{from_text, to_text};
use super::positioned::write_at;
use super::system::{self, close, flush, has_single_link, none_if_missing};

use crate::storage::store::{Capabilities, FileSystem, ListStore, ReadStore, WriteStore};
use crate::storage::types::{EntryKind, FileStamp, LockAttempt, LockMode, ReadHint, Readable, Writable};

pub(crate) struct Local;

impl ReadStore for Local {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            concurrency: 1,
            part_bytes: None,
            needs_sync: true,
            atomic_rename: true,
            shared_locks: true,
            // NFS may be mounted so that locks stay on one machine.
            global_locks: false,
            folder_times: true,
            time_error: 0,
        }
    }

    fn as_list(&self) -> Option<&dyn ListStore> {
        Some(self)
    }

    fn as_write(&self) -> Option<&dyn WriteStore> {
        Some(self)
    }

    fn as_file_system(&self) -> Option<&dyn FileSystem> {
        Some(self)
    }

    fn join(&self, folder: &Path, relative: &str) -> PathBuf {
        folder.join(from_text(relative))
    }

    fn kind(&self, path: &Path) -> io::Result<Option<EntryKind>> {
        Ok(none_if_missing(fs::metadata(path))?
            .map(|found| if found.is_dir() { EntryKind::Folder } else { EntryKind::File }))
    }

    fn stamp(&self, path: &Path) -> io::Result<Option<FileStamp>> {
        none_if_missing(fs::metadata(path))?.as_ref().map(stamp_of).transpose()
    }

    fn open(&self, path: &Path, _: ReadHint) -> io::Result<Option<Box<dyn Readable>>> {
        let Some(file) = none_if_missing(system::open(path))? else { return Ok(None) };
        match file.metadata()? {
            metadata if metadata.is_file() || metadata.is_dir() => {
                Ok(Some(Box::new(LocalFile { file, metadata })))
            }
            _ => Err(io::Error::new(ErrorKind::InvalidData, "it is a pipe or a device")),
        }
    }
}

impl ListStore for Local {
    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        let entries = none_if_missing(fs::read_dir(path))?.into_iter().flatten();
        entries.map(|entry| Ok(to_text(&entry?.file_name()))).collect()
    }
}

impl WriteStore for Local {
    fn create(&self, path: &Path, workspace: &Path, write_back: bool) -> io::Result<Box<dyn Writable>> {
        Ok(Box::new(TempFile::create(path, workspace, write_back, false)?))
    }

    fn append(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let mut file = File::options().append(true).create(true).open(path)?;
        file.write_all(bytes)?;
        close(file)
    }

    fn write_once(&self, path: &Path, bytes: &[u8]) -> io::Result<Vec<u8>> {
        self.append(path, bytes).and_then(|()| fs::read(path))
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        with_parent_folder(from, to, || fs::hard_link(from, to))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        with_parent_folder(from, to, || rename(from, to))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let Some(found) = none_if_missing(path.symlink_metadata())? else { return Ok(()) };
        let remove = || if found.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
        none_if_missing(retry_if_in_use(remove)).map(drop)
    }

    fn lock(&self, path: &Path, mode: LockMode) -> io::Result<LockAttempt> {
        try_lock(path, mode)
    }

    fn is_locked(&self, path: &Path) -> io::Result<bool> {
        Ok(self.kind(path)?.is_some() && matches!(self.lock(path, LockMode::Exclusive)?, LockAttempt::Busy))
    }
}

impl FileSystem for Local {
    fn make_folder(&self, path: &Path) -> io::Result<()> {
        retry_if_raced(|| fs::create_dir_all(path))
    }

    fn is_on_this_machine(&self, path: &Path) -> bool {
        File::open(path).is_ok_and(|folder| system::is_on_this_machine(&folder))
    }

    fn create_unnamed(
        &self,
        path: &Path,
        workspace: &Path,
        write_back: bool,
    ) -> io::Result<Box<dyn Writable>> {
        Ok(Box::new(TempFile::create(path, workspace, write_back, true)?))
    }

    fn remove_if_empty(&self, path: &Path) -> bool {
        fs::remove_dir(path).is_ok()
    }

    fn identity(&self, path: &Path) -> io::Result<Option<u64>> {
        let Some(found) = none_if_missing(fs::metadata(path))? else { return Ok(None) };
        let birth = found.created().ok().map(nanoseconds);
        // Inode numbers are soon reused, so combine the number with the creation time.
        #[cfg(unix)]
        let birth = Some(birth.unwrap_or(0) ^ std::os::unix::fs::MetadataExt::ino(&found).rotate_left(32));
        Ok(birth)
    }

    fn patch_byte(&self, path: &Path, old: &[u8], offset: usize, byte: u8) -> io::Result<bool> {
        // Permission to replace a file doesn't imply permission to write to it.
        let Ok(mut file) = File::options().read(true).write(true).open(path) else { return Ok(false) };
        let mut found = Vec::with_capacity(old.len() + 1);
        file.read_to_end(&mut found)?;
        if found != old || !has_single_link(&file)? {
            return Ok(false);
        }
        write_at(&file, offset as u64, &[byte]).and_then(|()| close(file)).map(|()| true)
    }

    fn sync(&self, path: &Path) -> io::Result<()> {
        // Windows flushes only files that are open for writing, and can't flush a folder.
        if cfg!(windows) && path.is_dir() {
            return Ok(());
        }
        match flush(&retry_if_in_use(|| File::options().read(true).write(cfg!(windows)).open(path))?) {
            // Some network file systems can't sync a folder, and need not.
            Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => Ok(()),
            result => result,
        }
    }

    /// Opening a folder makes NFS check it with the server, and drop its cache of missing names.
    fn revalidate(&self, folder: &Path) {
        drop(fs::read_dir(folder));
    }

    fn touch(&self, folder: &Path) {
        // An explicit time is finer than the kernel's ticks, but only the folder's owner may set one.
        if File::open(folder).and_then(|folder| folder.set_modified(SystemTime::now())).is_err() {
            drop(tempfile::Builder::new().prefix("._").tempfile_in(folder));
        }
    }
}

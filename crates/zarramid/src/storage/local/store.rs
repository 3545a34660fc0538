//! The store operations, as calls to the operating system.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{SystemTime, UNIX_EPOCH};

use super::files::{LocalFile, MOST_KEPT_OPEN, TempFile, UNFINISHED, despite_removals, with_folder};
use super::lock::try_lock;
use super::positioned::write_at;
use super::system::{self, close, flush, has_one_name, present};
use crate::base::random_u64;
use crate::storage::store::{Capabilities, FileSystem, ListStore, ReadStore, WriteStore};
use crate::storage::types::{EntryKind, FileStamp, LockAttempt, LockMode, ReadHint, Readable, Writable};

pub(crate) struct Local;

fn nanoseconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}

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

    fn kind(&self, path: &Path) -> io::Result<Option<EntryKind>> {
        Ok(present(fs::metadata(path))?
            .map(|found| if found.is_dir() { EntryKind::Folder } else { EntryKind::File }))
    }

    fn stamp(&self, path: &Path) -> io::Result<Option<FileStamp>> {
        let Some(found) = present(fs::metadata(path))? else { return Ok(None) };
        Ok(Some(FileStamp { len: found.len(), modified: nanoseconds(found.modified()?) }))
    }

    fn open(&self, path: &Path, _: ReadHint) -> io::Result<Option<Box<dyn Readable>>> {
        let Some(file) = present(system::open(path))? else { return Ok(None) };
        match file.metadata()? {
            found if found.is_file() || found.is_dir() => {
                Ok(Some(Box::new(LocalFile { len: found.len(), file })))
            }
            _ => Err(io::Error::new(ErrorKind::InvalidData, "it is a pipe or a device")),
        }
    }
}

impl ListStore for Local {
    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        let entries = present(fs::read_dir(path))?.into_iter().flatten();
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }
}

impl WriteStore for Local {
    fn create(&self, path: &Path, workspace: &Path, write_back: bool) -> io::Result<Box<dyn Writable>> {
        let temporary = workspace.join(format!("{:016x}.part", random_u64()));
        let file = File::options().append(true).create_new(true).open(&temporary)?;
        let keep_open = UNFINISHED.fetch_add(1, Relaxed) < MOST_KEPT_OPEN;
        Ok(Box::new(TempFile {
            file: Some(file),
            waiting: Vec::new(),
            keep_open,
            write_back,
            temporary,
            path: Some(path.into()),
        }))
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
        with_folder(from, to, || fs::hard_link(from, to))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        with_folder(from, to, || fs::rename(from, to))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let Some(found) = present(path.symlink_metadata())? else { return Ok(()) };
        present(if found.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }).map(drop)
    }

    fn lock(&self, path: &Path, access: LockMode) -> io::Result<LockAttempt> {
        try_lock(path, access)
    }

    fn is_locked(&self, path: &Path) -> io::Result<bool> {
        Ok(self.kind(path)?.is_some() && matches!(self.lock(path, LockMode::Exclusive)?, LockAttempt::Busy))
    }
}

impl FileSystem for Local {
    fn make_folder(&self, path: &Path) -> io::Result<()> {
        despite_removals(|| fs::create_dir_all(path))
    }

    fn remove_if_empty(&self, path: &Path) -> bool {
        fs::remove_dir(path).is_ok()
    }

    fn identity(&self, path: &Path) -> io::Result<Option<u64>> {
        let Some(found) = present(fs::metadata(path))? else { return Ok(None) };
        let birth = found.created().ok().map(nanoseconds);
        // An inode's number is soon used again.
        #[cfg(unix)]
        let birth = Some(birth.unwrap_or(0) ^ std::os::unix::fs::MetadataExt::ino(&found).rotate_left(32));
        Ok(birth)
    }

    fn amend(&self, path: &Path, old: &[u8], offset: usize, byte: u8) -> io::Result<bool> {
        // One who may replace a file need not have the right to write it.
        let Ok(mut file) = File::options().read(true).write(true).open(path) else { return Ok(false) };
        let mut found = Vec::with_capacity(old.len() + 1);
        file.read_to_end(&mut found)?;
        if found != old || !has_one_name(&file)? {
            return Ok(false);
        }
        write_at(&file, offset as u64, &[byte]).and_then(|()| close(file)).map(|()| true)
    }

    fn sync(&self, path: &Path) -> io::Result<()> {
        // Windows flushes only what is open for writing, and has no way to flush a folder.
        if cfg!(windows) && path.is_dir() {
            return Ok(());
        }
        match flush(&File::options().read(true).write(cfg!(windows)).open(path)?) {
            // Some network file systems can't sync a folder, and need not.
            Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => Ok(()),
            result => result,
        }
    }

    /// NFS checks a folder with the server when it is opened, and then forgets the names that it found absent.
    fn revalidate(&self, folder: &Path) {
        drop(fs::read_dir(folder));
    }

    fn touch(&self, folder: &Path) {
        // The system's own time for a change is as coarse as a few milliseconds, but only an owner may set another.
        if File::open(folder).and_then(|folder| folder.set_modified(SystemTime::now())).is_err() {
            drop(tempfile::Builder::new().prefix("._").tempfile_in(folder));
        }
    }
}

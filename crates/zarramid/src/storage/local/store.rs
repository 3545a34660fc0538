//! The file system of this machine, and whatever is mounted in it.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{SystemTime, UNIX_EPOCH};

use super::lock::try_lock;
use super::positioned::{read_at, write_at};
use super::system::{self, close, flush, has_one_name, present, start_write_back};
use crate::base::random_u64;
use crate::storage::store::{
    EntryKind, FileStamp, LockAttempt, LockMode, ReadHint, Readable, Store, Writable,
};

/// Beyond this many unfinished files, more are closed between writes: descriptors can be as few as 256.
const MOST_KEPT_OPEN: usize = 96;
static UNFINISHED: AtomicUsize = AtomicUsize::new(0);
/// Short pieces, such as the small chunks of a shard, are written together.
const SHORT_BYTES: usize = 64 << 10;
const RETRIES: usize = 16;

pub(crate) struct Local;

fn nanoseconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}

/// Repeats a step that needs a folder, which another writer may remove just then for being empty.
fn despite_removals(step: impl Fn() -> io::Result<()>) -> io::Result<()> {
    let is_raced = |error: &io::Error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::AlreadyExists);
    (0..RETRIES).map(|_| step()).find(|result| !result.as_ref().is_err_and(is_raced)).unwrap_or_else(step)
}

/// Takes the step from `from` to `to`, whose folder is made if it is missing.
fn with_folder(from: &Path, to: &Path, step: impl Fn() -> io::Result<()>) -> io::Result<()> {
    match (step(), to.parent()) {
        (Err(error), Some(folder))
            if error.kind() == ErrorKind::NotFound && from.symlink_metadata().is_ok() =>
        {
            despite_removals(|| fs::create_dir_all(folder).and_then(|()| step()))
        }
        (result, _) => result,
    }
}

impl Store for Local {
    fn kind(&self, path: &Path) -> io::Result<Option<EntryKind>> {
        Ok(present(fs::metadata(path))?
            .map(|found| if found.is_dir() { EntryKind::Folder } else { EntryKind::File }))
    }

    fn stamp(&self, path: &Path) -> io::Result<Option<FileStamp>> {
        let Some(found) = present(fs::metadata(path))? else { return Ok(None) };
        Ok(Some(FileStamp { len: found.len(), modified: nanoseconds(found.modified()?) }))
    }

    fn identity(&self, path: &Path) -> io::Result<Option<u64>> {
        let Some(found) = present(fs::metadata(path))? else { return Ok(None) };
        let birth = found.created().ok().map(nanoseconds);
        // An inode's number is soon used again.
        #[cfg(unix)]
        let birth = Some(birth.unwrap_or(0) ^ std::os::unix::fs::MetadataExt::ino(&found).rotate_left(32));
        Ok(birth)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        let entries = present(fs::read_dir(path))?.into_iter().flatten();
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn open(&self, path: &Path, _: ReadHint) -> io::Result<Option<Box<dyn Readable>>> {
        let Some(file) = present(system::open(path))? else { return Ok(None) };
        match file.metadata()? {
            found if found.is_file() || found.is_dir() => {
                Ok(Some(Box::new(Opened { len: found.len(), file })))
            }
            _ => Err(io::Error::new(ErrorKind::InvalidData, "it is a pipe or a device")),
        }
    }

    fn create(&self, path: &Path, workspace: &Path, write_back: bool) -> io::Result<Box<dyn Writable>> {
        let temporary = workspace.join(format!("{:016x}.part", random_u64()));
        let file = File::options().append(true).create_new(true).open(&temporary)?;
        let keep_open = UNFINISHED.fetch_add(1, Relaxed) < MOST_KEPT_OPEN;
        Ok(Box::new(Unfinished {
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

    fn make_folder(&self, path: &Path) -> io::Result<()> {
        despite_removals(|| fs::create_dir_all(path))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        with_folder(from, to, || fs::rename(from, to))
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        with_folder(from, to, || fs::hard_link(from, to))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let Some(found) = present(path.symlink_metadata())? else { return Ok(()) };
        present(if found.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }).map(drop)
    }

    fn remove_if_empty(&self, path: &Path) -> bool {
        fs::remove_dir(path).is_ok()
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

    fn lock(&self, path: &Path, access: LockMode) -> io::Result<LockAttempt> {
        try_lock(path, access)
    }
}

struct Opened {
    file: File,
    len: u64,
}

impl Readable for Opened {
    fn len(&self) -> u64 {
        self.len
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        read_at(&self.file, offset, bytes)
    }
}

struct Unfinished {
    file: Option<File>,
    waiting: Vec<u8>,
    keep_open: bool,
    write_back: bool,
    temporary: PathBuf,
    /// Where it goes; `None` once it is there.
    path: Option<PathBuf>,
}

impl Unfinished {
    /// The file, with all that was waiting in it.
    fn take_file(&mut self) -> io::Result<File> {
        let mut file =
            self.file.take().map_or_else(|| File::options().append(true).open(&self.temporary), Ok)?;
        file.write_all(&self.waiting)?;
        self.waiting.clear();
        Ok(file)
    }
}

impl Writable for Unfinished {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.keep_open && !self.write_back && self.waiting.len() + bytes.len() <= SHORT_BYTES {
            self.waiting.extend_from_slice(bytes);
            return Ok(());
        }
        let mut file = self.take_file()?;
        file.write_all(bytes)?;
        if self.write_back {
            start_write_back(&file);
        }
        if !self.keep_open {
            return close(file);
        }
        self.file = Some(file);
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        let file = self.take_file()?;
        flush(&file).and_then(|()| close(file))
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        if self.file.is_some() || !self.waiting.is_empty() {
            close(self.take_file()?)?;
        }
        self.path.as_ref().map_or(Ok(()), |path| Local.rename(&self.temporary, path))?;
        self.path = None;
        Ok(())
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        UNFINISHED.fetch_sub(1, Relaxed);
        if self.path.is_some() {
            self.file = None;
            let _ = fs::remove_file(&self.temporary);
        }
    }
}

//! Open files on a disk.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use super::positioned::read_at;
use super::system::{close, flush, is_in_use, link_unnamed, open_unnamed, preallocate, start_write_back};
use crate::base::{StoreError, random_u64};
use crate::storage::types::{FileStamp, FileVersion, Readable, Writable, is_recent};

/// Further unfinished files are closed between writes, since the descriptor limit can be as low as 256.
const MAX_OPEN_FILES: usize = 96;

static UNFINISHED_FILES: AtomicUsize = AtomicUsize::new(0);

/// Small appends, such as the chunks of a shard, are buffered up to this size.
const BUFFER_BYTES: usize = 64 << 10;

/// From this size on, reserving the space for an append first makes it faster.
const MIN_PREALLOCATED: usize = 512 << 10;

const RETRIES: usize = 16;
/// A virus scanner, or a viewer that reads a chunk, closes a file within this time.
const IN_USE_TIMEOUT: Duration = Duration::from_secs(5);

/// Retries `step` while another program has the file, or one in the folder, open. Windows then can't move or remove it.
pub(crate) fn retry_if_in_use<T>(step: impl Fn() -> io::Result<T>) -> io::Result<T> {
    let start = Instant::now();
    loop {
        match step() {
            Err(error) if is_in_use(&error) && start.elapsed() > IN_USE_TIMEOUT => {
                let remedy =
                    "Close any program that has it open, such as a viewer, and check the permissions";
                return Err(StoreError::io(error.kind(), error, remedy));
            }
            Err(error) if is_in_use(&error) => {
                std::thread::sleep(start.elapsed() / 4 + Duration::from_millis(1))
            }
            result => return result,
        }
    }
}

pub(crate) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    retry_if_in_use(|| fs::rename(from, to))
}

/// Retries a step that needs a folder, since another writer may remove the folder while it is empty.
pub(super) fn retry_if_raced(step: impl Fn() -> io::Result<()>) -> io::Result<()> {
    let is_raced = |error: &io::Error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::AlreadyExists);
    (0..RETRIES).map(|_| step()).find(|result| !result.as_ref().is_err_and(is_raced)).unwrap_or_else(step)
}

/// Runs `step`, a rename or link of `from` to `to`, and creates the parent of `to` if it is missing.
pub(super) fn with_parent_folder(
    from: &Path,
    to: &Path,
    step: impl Fn() -> io::Result<()>,
) -> io::Result<()> {
    match (step(), to.parent()) {
        (Err(error), Some(folder))
            if error.kind() == ErrorKind::NotFound && from.symlink_metadata().is_ok() =>
        {
            retry_if_raced(|| fs::create_dir_all(folder).and_then(|()| step()))
        }
        (result, _) => result,
    }
}

pub(super) fn nanoseconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}

pub(super) fn stamp_of(metadata: &Metadata) -> io::Result<FileStamp> {
    Ok(FileStamp { len: metadata.len(), modified: nanoseconds(metadata.modified()?) })
}

pub(super) struct LocalFile {
    pub(super) file: File,
    pub(super) metadata: Metadata,
}

impl Readable for LocalFile {
    fn len(&self) -> u64 {
        self.metadata.len()
    }

    fn version(&self) -> Option<FileVersion> {
        let stamp = stamp_of(&self.metadata).ok()?;
        // Programs can set the time of modification, but not that of the inode's change.
        #[cfg(unix)]
        let inode @ [_, changed] = {
            use std::os::unix::fs::MetadataExt;
            let changed =
                Duration::new(self.metadata.ctime().try_into().ok()?, self.metadata.ctime_nsec() as u32);
            [self.metadata.ino(), changed.as_nanos() as u64]
        };
        #[cfg(not(unix))]
        let inode @ [_, changed] = [self.metadata.created().map_or(0, nanoseconds), stamp.modified];
        let now = SystemTime::now();
        (!is_recent(changed, now) && !is_recent(stamp.modified, now)).then_some(FileVersion { stamp, inode })
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        read_at(&self.file, offset, bytes)
    }
}

/// A file that is removed unless it gets finished.
pub(super) struct TempFile {
    file: Option<File>,
    buffer: Vec<u8>,
    len: u64,
    keep_open: bool,
    write_back: bool,
    temporary: PathBuf,
    /// Whether the file is in no folder yet, not even as `temporary`. It must then stay open.
    is_unnamed: bool,
    /// The final path, or `None` once the file is there.
    path: Option<PathBuf>,
}

impl TempFile {
    /// Starts a file in the folder `workspace`, and leaves it without a name if that is wanted and possible.
    pub fn create(path: &Path, workspace: &Path, write_back: bool, wants_no_name: bool) -> io::Result<Self> {
        let temporary = workspace.join(format!("{:016x}.part", random_u64()));
        let keep_open = UNFINISHED_FILES.load(Relaxed) < MAX_OPEN_FILES;
        let unnamed = (wants_no_name && keep_open).then(|| open_unnamed(workspace)).flatten();
        let is_unnamed = unnamed.is_some();
        let file =
            Some(unnamed.map_or_else(|| File::options().append(true).create_new(true).open(&temporary), Ok)?);
        UNFINISHED_FILES.fetch_add(1, Relaxed);
        Ok(Self {
            file,
            buffer: Vec::new(),
            len: 0,
            keep_open,
            write_back,
            temporary,
            is_unnamed,
            path: Some(path.into()),
        })
    }

    /// Takes or reopens the file, and writes the buffer to it.
    fn take_file(&mut self) -> io::Result<File> {
        let mut file =
            self.file.take().map_or_else(|| File::options().append(true).open(&self.temporary), Ok)?;
        file.write_all(&self.buffer)?;
        self.buffer.clear();
        Ok(file)
    }
}

impl Writable for TempFile {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let start = self.len;
        self.len += bytes.len() as u64;
        if self.keep_open && !self.write_back && self.buffer.len() + bytes.len() <= BUFFER_BYTES {
            self.buffer.extend_from_slice(bytes);
            return Ok(());
        }
        let mut file = self.take_file()?;
        if bytes.len() >= MIN_PREALLOCATED {
            preallocate(&file, start..self.len);
        }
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
        flush(&file)?;
        if self.is_unnamed {
            self.file = Some(file);
            return Ok(());
        }
        close(file)
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        let path = self.path.clone().expect("the file is unfinished");
        if self.is_unnamed {
            let file = self.take_file()?;
            let workspace = self.temporary.parent().expect("the file is in the workspace");
            // As with a move out of it, a run that has lost its workspace stores nothing more.
            workspace.symlink_metadata()?;
            match with_parent_folder(workspace, &path, || link_unnamed(&file, &path)) {
                // Only a rename can replace a file.
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    link_unnamed(&file, &self.temporary)?
                }
                linked => {
                    self.path = None;
                    return linked.and_then(|()| close(file));
                }
            }
            close(file)?;
        } else if self.file.is_some() || !self.buffer.is_empty() {
            close(self.take_file()?)?;
        }
        with_parent_folder(&self.temporary, &path, || rename(&self.temporary, &path))?;
        self.path = None;
        Ok(())
    }
}

impl Drop for TempFile {
    fn drop(&mut self) {
        UNFINISHED_FILES.fetch_sub(1, Relaxed);
        if self.path.is_some() {
            self.file = None;
            let _ = fs::remove_file(&self.temporary);
        }
    }
}

#[cfg(windows)]
#[cfg(test)]
mod tests {
    use std::os::windows::fs::OpenOptionsExt;

    use super::*;

    /// Opens a file or a folder as most programs do: others may read and write it, but not move it.
    fn hold(path: &Path) -> File {
        File::options().read(true).share_mode(3).custom_flags(0x0200_0000).open(path).unwrap()
    }

    #[test]
    fn a_rename_waits_for_another_program_and_then_fails_cleanly() {
        let root = tempfile::tempdir().unwrap();
        let [new, old, folder, moved] = ["new", "old", "folder", "moved"].map(|name| root.path().join(name));
        fs::write(&new, "new").and(fs::write(&old, "old")).and(fs::create_dir(&folder)).unwrap();
        for (from, to, held) in [(&new, &old, &old), (&folder, &moved, &folder)] {
            let viewer = hold(held);
            assert!(rename(from, to).is_err() && from.exists() && !moved.exists());
            std::thread::scope(|scope| {
                scope.spawn(|| (std::thread::sleep(Duration::from_millis(300)), drop(viewer)));
                rename(from, to).unwrap();
            });
        }
        assert!(fs::read(old).unwrap() == b"new" && moved.is_dir());
    }
}

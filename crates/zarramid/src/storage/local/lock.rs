//! Locks on local files, which are released when their process dies.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

use super::system::none_if_missing;
use crate::storage::types::{LockAttempt, LockMode};

pub(super) fn try_lock(path: &Path, mode: LockMode) -> io::Result<LockAttempt> {
    let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
    match if mode == LockMode::Shared { file.try_lock_shared() } else { file.try_lock() } {
        // The previous holder removes the file, and a lock on a removed file excludes nobody.
        Ok(()) if is_at(&file, path)? => {
            #[cfg(unix)]
            forks::register(&file);
            Ok(LockAttempt::Held(Box::new(Lock(file))))
        }
        Ok(()) | Err(TryLockError::WouldBlock) => Ok(LockAttempt::Busy),
        Err(TryLockError::Error(_)) => Ok(LockAttempt::Unsupported),
    }
}

/// Whether `path` still names the open `file`.
pub(crate) fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    let Some(named) = none_if_missing(same_file::Handle::from_path(path))? else { return Ok(false) };
    Ok(named == same_file::Handle::from_file(file.try_clone()?)?)
}

struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        #[cfg(unix)]
        forks::unregister(&self.0);
        let _ = self.0.unlock();
    }
}

/// Drops inherited locks in a forked child, which would otherwise hold them after its parent is killed.
#[cfg(unix)]
#[allow(unsafe_code)]
mod forks {
    use std::sync::Once;
    use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
    use std::{fs::File, os::fd::AsRawFd};

    const FREE: i32 = -1;
    /// The locked descriptors, in atomic slots since a fork handler can't lock. Any overflow stays shared.
    static HELD: [AtomicI32; 256] = [const { AtomicI32::new(FREE) }; 256];

    pub fn register(file: &File) {
        static REGISTERED: Once = Once::new();
        // SAFETY: the handler makes only calls that are allowed between `fork` and `exec`.
        REGISTERED.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(release_in_child)) });
        swap(FREE, file.as_raw_fd());
    }

    pub fn unregister(file: &File) {
        swap(file.as_raw_fd(), FREE);
    }

    fn swap(old: i32, new: i32) {
        HELD.iter().any(|slot| slot.compare_exchange(old, new, SeqCst, SeqCst).is_ok());
    }

    extern "C" fn release_in_child() {
        for held in HELD.iter().map(|slot| slot.swap(FREE, SeqCst)).filter(|&held| held != FREE) {
            // SAFETY: the descriptor stays open, on another file, so its owner can still close it.
            unsafe {
                let null = libc::open(c"/dev/null".as_ptr(), libc::O_RDONLY);
                libc::dup2(null, held);
                libc::close(null);
            }
        }
    }
}

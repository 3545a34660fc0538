//! Locks on local files, which end with the process that took them.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

use super::system::present;
use crate::storage::types::{LockAttempt, LockMode};

pub(super) fn try_lock(path: &Path, access: LockMode) -> io::Result<LockAttempt> {
    let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
    match if access == LockMode::Shared { file.try_lock_shared() } else { file.try_lock() } {
        // The last holder removes the file, and a lock on a removed file excludes nobody.
        Ok(()) if is_at(&file, path)? => {
            #[cfg(unix)]
            forks::hide(&file);
            Ok(LockAttempt::Held(Box::new(Lock(file))))
        }
        Ok(()) | Err(TryLockError::WouldBlock) => Ok(LockAttempt::Busy),
        Err(TryLockError::Error(_)) => Ok(LockAttempt::Unsupported),
    }
}

pub(crate) fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    let Some(named) = present(same_file::Handle::from_path(path))? else { return Ok(false) };
    Ok(named == same_file::Handle::from_file(file.try_clone()?)?)
}

struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        #[cfg(unix)]
        forks::forget(&self.0);
        let _ = self.0.unlock();
    }
}

/// A forked child shares its parent's locks, and would hold them after the parent has been killed.
#[cfg(unix)]
#[allow(unsafe_code)]
mod forks {
    use std::sync::Once;
    use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
    use std::{fs::File, os::fd::AsRawFd};

    const FREE: i32 = -1;
    /// The descriptors of locks. A child may take no mutex, so they are in slots; any beyond these are shared.
    static HELD: [AtomicI32; 256] = [const { AtomicI32::new(FREE) }; 256];

    pub fn hide(file: &File) {
        static REGISTERED: Once = Once::new();
        // SAFETY: the handler makes only calls that are allowed between `fork` and `exec`.
        REGISTERED.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(let_go)) });
        swap(FREE, file.as_raw_fd());
    }

    pub fn forget(file: &File) {
        swap(file.as_raw_fd(), FREE);
    }

    fn swap(old: i32, new: i32) {
        HELD.iter().any(|slot| slot.compare_exchange(old, new, SeqCst, SeqCst).is_ok());
    }

    extern "C" fn let_go() {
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

//! Locks on local files, which are released when their process dies.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::files::retry_if_in_use;
use super::system::{device, none_if_missing};
use crate::base::StoreError;
use crate::storage::types::{LockAttempt, LockMode};

/// How long a failure to lock may last and still count as passing.
const RETRY_TIME: Duration = Duration::from_secs(1);

/// For each file system that this process has used, whether its locks have worked.
static HAS_LOCKS: Mutex<Vec<(u64, bool)>> = Mutex::new(Vec::new());

/// What the error code of a failed lock says.
#[cfg_attr(not(unix), allow(dead_code))]
enum LockFailure {
    Busy,
    Unsupported,
    /// NFS has no lock service, or that service is restarting or full.
    NoService,
    Passing,
}

impl LockFailure {
    fn of(error: &io::Error) -> Self {
        match error.raw_os_error() {
            // A lock that NFS or SMB emulates with a byte range, and a file that its last holder has removed.
            #[cfg(unix)]
            Some(libc::EACCES | libc::ESTALE) => Self::Busy,
            // Lustre mounted with `noflock`, SMB and FUSE file systems, and the kernel's own code that Cray's DVS passes on.
            #[cfg(unix)]
            Some(libc::ENOSYS | libc::EOPNOTSUPP | libc::EINVAL | 524) => Self::Unsupported,
            #[cfg(target_vendor = "apple")]
            Some(libc::ENOTSUP) => Self::Unsupported,
            #[cfg(unix)]
            Some(libc::ENOLCK) => Self::NoService,
            // ERROR_INVALID_FUNCTION and ERROR_NOT_SUPPORTED.
            #[cfg(windows)]
            Some(1 | 50) => Self::Unsupported,
            _ if error.kind() == io::ErrorKind::Unsupported => Self::Unsupported,
            _ => Self::Passing,
        }
    }
}

/// Tries to lock `file`, and returns whether that worked, or `None` if its file system has no locks.
pub(crate) fn lock_file(file: &File, mode: LockMode) -> io::Result<Option<bool>> {
    let (start, device) = (Instant::now(), device(file)?);
    let known = HAS_LOCKS.lock().iter().rfind(|(own, _)| *own == device).map(|&(_, has_locks)| has_locks);
    let outcome = loop {
        let error = match if mode == LockMode::Shared { file.try_lock_shared() } else { file.try_lock() } {
            Ok(()) => break Some(true),
            Err(TryLockError::WouldBlock) => break Some(false),
            Err(TryLockError::Error(error)) => error,
        };
        let is_lasting = start.elapsed() > RETRY_TIME;
        match LockFailure::of(&error) {
            LockFailure::Busy => return Ok(Some(false)),
            LockFailure::Unsupported => return Ok(None),
            LockFailure::NoService if known.map_or(is_lasting, |has_locks| !has_locks) => break None,
            _ if is_lasting => {
                return Err(StoreError::io(
                    error.kind(),
                    error,
                    "Check the file server and its lock service, and try again",
                ));
            }
            _ => std::thread::sleep(RETRY_TIME / 20),
        }
    };
    if known != Some(outcome.is_some()) {
        HAS_LOCKS.lock().push((device, outcome.is_some()));
    }
    Ok(outcome)
}

pub(super) fn try_lock(path: &Path, mode: LockMode) -> io::Result<LockAttempt> {
    // Windows refuses to open a file that its last holder is removing.
    let file =
        retry_if_in_use(|| File::options().read(true).write(true).create(true).truncate(false).open(path))?;
    Ok(match lock_file(&file, mode)? {
        // The previous holder removes the file, and a lock on a removed file excludes nobody.
        Some(true) if is_at(&file, path)? => {
            #[cfg(unix)]
            forks::register(&file);
            LockAttempt::Held(Box::new(Lock(file)))
        }
        Some(_) => LockAttempt::Busy,
        None => LockAttempt::Unsupported,
    })
}

/// Whether `path` still names the open `file`.
pub(crate) fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    let Some(named) = none_if_missing(retry_if_in_use(|| same_file::Handle::from_path(path)))? else {
        return Ok(false);
    };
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

//! A lock on one part of a node that several writers share.

use crate::base::Result;
use crate::storage::location::Location;
use crate::storage::types::{LockAttempt, LockGuard, LockMode};

/// An exclusive lock, whose lock file is removed on drop.
pub(crate) struct FileLock {
    file: Location,
    _lock: Option<LockGuard>,
    process: u32,
}

impl FileLock {
    /// Tries to take the lock. Returns `None` if another writer holds it.
    pub fn take(file: Location) -> Result<Option<Self>> {
        // Without shared locks, the node's own lock already excludes other writers.
        if !file.capabilities().shared_locks {
            return Ok(Some(Self { file, _lock: None, process: std::process::id() }));
        }
        let lock = match file.lock(LockMode::Exclusive)? {
            LockAttempt::Held(lock) => Some(lock),
            // A file that outlasts this call shows a writer whose locks work. See `WriterClaim`.
            LockAttempt::Unsupported => file.remove().map(|()| None)?,
            LockAttempt::Busy => return Ok(None),
        };
        Ok(Some(Self { file, _lock: lock, process: std::process::id() }))
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        if self.process == std::process::id() && self.file.capabilities().shared_locks {
            let _ = self.file.remove();
        }
    }
}

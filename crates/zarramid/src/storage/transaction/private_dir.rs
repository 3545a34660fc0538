//! The private folder of a node that is being written, and its lock.

use std::collections::HashMap;
use std::fmt;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::base::{Error, ErrorKind, Result, interrupt, random_u64};
use crate::storage::location::Location;
use crate::storage::names::{LOCK, PRIVATE_FOLDER};
use crate::storage::types::{FileList, LockAttempt, LockGuard, LockMode};

const JOURNAL: &str = "journal.json";
const INTENT: &str = "intent.json";
pub(crate) const BLOCK_PREFIX: &str = "block-";
pub(crate) const LOG_PREFIX: &str = "done-";
pub(super) const CLAIM_PREFIX: &str = "claim-";
const RUN_PREFIX: &str = "run-";
const ENDED_PREFIX: &str = "ended-";
pub(crate) const STALE_PREFIX: &str = "stale-";

/// Long enough for a reader that is cleaning up to release the lock.
pub(crate) const BRIEF_WAIT: Duration = Duration::from_millis(200);
/// Long enough for another process to commit by renames.
pub(crate) const LONG_WAIT: Duration = Duration::from_secs(10);

/// A node's private folder, which need not exist.
#[derive(Clone)]
pub(crate) struct PrivateDir {
    pub node: Location,
    pub folder: Location,
}

impl PrivateDir {
    pub fn of(node: &Location) -> Self {
        Self { node: node.clone(), folder: node.join(PRIVATE_FOLDER) }
    }

    pub fn journal(&self) -> Location {
        self.folder.join(JOURNAL)
    }

    pub fn intent(&self) -> Location {
        self.folder.join(INTENT)
    }

    /// Returns the folder for one run's temporary files and logs.
    pub fn workspace(&self, run_id: RunId) -> Location {
        self.folder.join(&format!("{RUN_PREFIX}{run_id}"))
    }

    /// Returns the workspaces of all runs, including ended runs.
    pub fn runs(&self) -> Result<Vec<Location>> {
        let names = self
            .folder
            .list()?
            .into_iter()
            .filter(|name| name.starts_with(RUN_PREFIX) || name.starts_with(ENDED_PREFIX));
        Ok(names.map(|name| self.folder.join(&name)).collect())
    }

    /// Returns the block files that all runs have saved, by block number.
    pub fn kept_blocks(&self) -> Result<HashMap<usize, Vec<Location>>> {
        let mut blocks = HashMap::<_, Vec<_>>::new();
        for run in self.runs()? {
            for name in run.list()? {
                let number = name.strip_prefix(BLOCK_PREFIX).and_then(|number| number.parse().ok());
                number.into_iter().for_each(|number| blocks.entry(number).or_default().push(run.join(&name)));
            }
        }
        Ok(blocks)
    }

    /// Returns the logs of regions whose lower levels may be out of date.
    pub fn stale_logs(&self) -> Result<Vec<Location>> {
        let names = self.folder.list()?.into_iter().filter(|name| name.starts_with(STALE_PREFIX));
        Ok(names.map(|name| self.folder.join(&name)).collect())
    }

    /// Returns the file that exists while a mosaic is open. A mosaic holds the lock even while idle.
    pub fn mosaic_marker(&self) -> Location {
        self.folder.join("mosaic")
    }

    pub fn is_open_mosaic(&self) -> bool {
        self.mosaic_marker().exists().unwrap_or(false) && self.is_locked()
    }

    pub fn staged(&self) -> Location {
        self.folder.join("new")
    }

    /// Returns the name that [`staged`](Self::staged) gets once the old files are out. In a bucket, an empty
    /// file with this name marks that step.
    pub fn incoming(&self) -> Location {
        self.folder.join("in")
    }

    pub fn retired(&self) -> Location {
        self.folder.join("old")
    }

    /// Returns how long to wait for the lock on metadata that many writers share.
    pub fn lock_timeout(&self) -> Duration {
        // In a bucket, each holder makes many slow requests in a row.
        if self.node.is_remote() { 30 * LONG_WAIT } else { LONG_WAIT }
    }

    pub fn is_locked(&self) -> bool {
        self.folder.join(LOCK).is_locked()
    }

    pub fn has_only_lock(&self) -> Result<bool> {
        Ok(self.folder.list()?.iter().all(|name| name == LOCK))
    }

    /// Creates the folder and locks it exclusively, waiting up to `timeout` for another holder.
    pub fn lock(self, timeout: Duration) -> Result<LockedDir> {
        self.lock_while(LockMode::Exclusive, |waited| waited < timeout)
    }

    /// Like [`lock`](Self::lock), but retries while `may_wait(time waited)` is true.
    pub fn lock_while(self, mode: LockMode, may_wait: impl Fn(Duration) -> bool) -> Result<LockedDir> {
        let start = Instant::now();
        loop {
            match self.folder.make_folder().and_then(|()| self.folder.join(LOCK).lock(mode)) {
                Ok(LockAttempt::Held(lock)) => return Ok(LockedDir { private: self, lock: Some(lock) }),
                Ok(LockAttempt::Unsupported) => return Ok(LockedDir { private: self, lock: None }),
                Ok(LockAttempt::Busy) if may_wait(start.elapsed()) => {}
                // The previous holder removed the folder after we created it.
                Err(error)
                    if error.kind() == ErrorKind::NotFound
                        && self.node.local_path().is_some()
                        && may_wait(start.elapsed()) => {}
                Ok(LockAttempt::Busy) => {
                    return interrupt::check().and_then(|()| Err(busy_error(&self.node)));
                }
                Err(error) => return Err(error),
            }
            back_off(start)?;
        }
    }
}

/// Sleeps before the next attempt at a lock. The delay starts short, since most locks are held briefly.
pub(crate) fn back_off(waiting_since: Instant) -> Result<()> {
    std::thread::sleep(
        (waiting_since.elapsed() / 8).clamp(Duration::from_micros(200), Duration::from_millis(5)),
    );
    interrupt::check()
}

pub(crate) fn busy_error(node: &Location) -> Error {
    let problem = match PrivateDir::of(node).mosaic_marker().exists() {
        Ok(true) => {
            "it is open as a mosaic, in this or another process. Close the mosaic, or write elsewhere"
        }
        _ => "another process is writing it. Wait for that process to finish, or write elsewhere",
    };
    Error::new(ErrorKind::Exists, problem).at(node)
}

/// Returns the error for a write that would discard the work of an interrupted overwrite.
pub(crate) fn interrupted_overwrite_error(node: &Location) -> Error {
    let problem = "an overwrite of it was interrupted. Finish it with overwrite and resume=NAME, or \
                   discard it by deleting the folder .zarramid at this path";
    Error::new(ErrorKind::Exists, problem).at(node)
}

/// A locked private folder. Except for `release_shared`, its methods need the exclusive lock.
pub(crate) struct LockedDir {
    pub private: PrivateDir,
    /// `None` if the file system has no locks.
    pub lock: Option<LockGuard>,
}

impl LockedDir {
    /// Ends every run, so that its late tasks can't store anything. Keeps only the logs and saved blocks.
    pub fn end_runs(&self) -> Result<()> {
        for run in self.private.runs()? {
            let mut ended = self.private.folder.join(&run.name().replace(RUN_PREFIX, ENDED_PREFIX));
            if !run.capabilities().atomic_rename {
                // Without renames, a run ends by losing its marker.
                ended = run;
            } else if run.name().starts_with(RUN_PREFIX) {
                // A deferred job that is computed again reuses its run id.
                ended.remove()?;
                run.rename(&ended)?;
            }
            ended.remove_all_but(None, |name| {
                name.starts_with(LOG_PREFIX) || name.starts_with(BLOCK_PREFIX)
            })?;
            ended.remove_if_empty();
        }
        Ok(())
    }

    /// Removes everything except the lock, the writers' claims and the stale logs.
    pub fn clear(&self) -> Result<()> {
        self.clear_except(|name| name.starts_with(STALE_PREFIX))
    }

    /// Like [`clear`](Self::clear), but also removes the stale logs, since a commit makes all levels new.
    pub fn clear_after_commit(&self) -> Result<()> {
        if self.private.node.object_store().is_none() {
            self.private.stale_logs()?.iter().try_for_each(Location::remove)?;
        }
        self.clear_except(|_| false)
    }

    fn clear_except(&self, is_kept: impl Fn(&str) -> bool) -> Result<()> {
        // The journal and the intent go first, so that they never describe files that are gone.
        let private @ PrivateDir { folder, .. } = &self.private;
        let ((), files) = folder.both(|| private.journal().remove_file(), || folder.few_files())?;
        if files.as_ref().is_none_or(|files| files.iter().any(|(path, _)| path == INTENT)) {
            private.intent().remove_file()?;
        }
        let is_left = |name: &str| [LOCK, JOURNAL, INTENT].contains(&name) || name.starts_with(CLAIM_PREFIX);
        folder.remove_all_but(files, |name| is_left(name) || is_kept(name))
    }

    /// Removes everything except the lock, in any order. `known` may be the folder's [few files](Location::few_files).
    pub fn clear_unordered(&self, known: Option<FileList>) -> Result<()> {
        self.private.folder.remove_all_but(known, |name| name == LOCK)
    }

    /// Releases the lock, and removes the folder if it is empty.
    pub fn release(self) -> Result<()> {
        let folder = self.private.folder.clone();
        // Unlock first: NFS keeps a removed file under another name while it is open.
        self.unlock()?;
        folder.remove_if_empty();
        Ok(())
    }

    /// Releases a shared lock. The last writer then calls `clean_up` with the exclusive lock.
    pub fn release_shared(self, clean_up: impl FnOnce(Self) -> Result<()>) -> Result<()> {
        let private = self.private.clone();
        if !private.node.capabilities().shared_locks {
            return if private.has_only_lock()? { Ok(()) } else { clean_up(self) };
        }
        drop(self);
        if private.folder.exists()? { private.lock(Duration::ZERO).and_then(clean_up) } else { Ok(()) }
    }

    /// Releases the lock, and keeps the folder.
    pub fn unlock(self) -> Result<()> {
        // A lease removes its own file on drop, unless another writer has taken it over.
        if self.private.node.object_store().is_some() {
            Ok(())
        } else {
            self.private.folder.join(LOCK).remove()
        }
    }
}

/// The random id of one run of a write. Resuming a write starts a new run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RunId(u64);

impl RunId {
    pub fn new() -> Self {
        Self(random_u64())
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

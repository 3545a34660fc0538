//! The private folder of a node that is being written, and its lock.

use std::collections::HashMap;
use std::fmt;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::base::{Error, ErrorKind, Result, interrupt, random_u64};
use crate::storage::location::Location;
use crate::storage::names::PRIVATE_FOLDER;
use crate::storage::types::{LockAttempt, LockGuard, LockMode};

const LOCK: &str = "lock";
pub(crate) const BLOCK: &str = "block-";
const RUN: &str = "run-";
const ENDED: &str = "ended-";
pub(crate) const STALE: &str = "stale-";

/// Long enough for a reader that is only tidying up to let go of the lock.
pub(crate) const BRIEF_WAIT: Duration = Duration::from_millis(200);
/// Long enough for someone else's commit, which is only renames.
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
        self.folder.join("journal.json")
    }

    pub fn intent(&self) -> Location {
        self.folder.join("intent.json")
    }

    pub fn workspace(&self, token: RunId) -> Location {
        self.folder.join(&format!("{RUN}{token}"))
    }

    /// The workspaces of all runs, ended or not.
    pub fn runs(&self) -> Result<Vec<Location>> {
        let names =
            self.folder.list()?.into_iter().filter(|name| name.starts_with(RUN) || name.starts_with(ENDED));
        Ok(names.map(|name| self.folder.join(&name)).collect())
    }

    pub fn kept_blocks(&self) -> Result<HashMap<usize, Vec<Location>>> {
        let mut blocks = HashMap::<_, Vec<_>>::new();
        for run in self.runs()? {
            for name in run.list()? {
                let number = name.strip_prefix(BLOCK).and_then(|number| number.parse().ok());
                number.into_iter().for_each(|number| blocks.entry(number).or_default().push(run.join(&name)));
            }
        }
        Ok(blocks)
    }

    /// The logs of regions whose lower levels may not follow from level 0.
    pub fn stale_logs(&self) -> Result<Vec<Location>> {
        let names = self.folder.list()?.into_iter().filter(|name| name.starts_with(STALE));
        Ok(names.map(|name| self.folder.join(&name)).collect())
    }

    /// There while a mosaic is open, which holds the lock even when it has nothing to write.
    pub fn mosaic_sign(&self) -> Location {
        self.folder.join("mosaic")
    }

    pub fn is_open_mosaic(&self) -> bool {
        self.mosaic_sign().exists().unwrap_or(false) && self.is_locked()
    }

    pub fn staged(&self) -> Location {
        self.folder.join("new")
    }

    /// What [`staged`](Self::staged) becomes once all that it replaces has been moved out. In a bucket, an
    /// empty file that says so.
    pub fn incoming(&self) -> Location {
        self.folder.join("in")
    }

    pub fn retired(&self) -> Location {
        self.folder.join("old")
    }

    /// How long to wait for the lock on metadata that many writers share.
    pub fn patience(&self) -> Duration {
        // Each holder makes many requests in turn.
        if self.node.objects().is_some() { 30 * LONG_WAIT } else { LONG_WAIT }
    }

    pub fn is_locked(&self) -> bool {
        self.folder.join(LOCK).is_locked()
    }

    /// Whether it holds no more than a lock.
    pub fn is_bare(&self) -> Result<bool> {
        Ok(self.folder.list()?.iter().all(|name| name == LOCK))
    }

    /// Makes the folder and locks it, waiting up to `patience` for another holder to let go.
    pub fn lock(self, patience: Duration) -> Result<LockedDir> {
        self.lock_while(LockMode::Exclusive, |waited| waited < patience)
    }

    /// The same, waiting for as long as `may_wait` says, which is told how long that has been.
    pub fn lock_while(self, access: LockMode, may_wait: impl Fn(Duration) -> bool) -> Result<LockedDir> {
        let start = Instant::now();
        loop {
            match self.folder.make_folder().and_then(|()| self.folder.join(LOCK).lock(access)) {
                Ok(LockAttempt::Held(lock)) => return Ok(LockedDir { private: self, lock: Some(lock) }),
                Ok(LockAttempt::Unsupported) => return Ok(LockedDir { private: self, lock: None }),
                Ok(LockAttempt::Busy) if may_wait(start.elapsed()) => {}
                // The last holder removed the folder between our two steps.
                Err(error)
                    if error.kind() == ErrorKind::NotFound
                        && self.node.local_path().is_some()
                        && may_wait(start.elapsed()) => {}
                Ok(LockAttempt::Busy) => return Err(busy_error(&self.node)),
                Err(error) => return Err(error),
            }
            pause(start)?;
        }
    }
}

/// Sleeps before another try at a lock: briefly at first, since most are held briefly.
pub(crate) fn pause(waiting_since: Instant) -> Result<()> {
    std::thread::sleep(
        (waiting_since.elapsed() / 8).clamp(Duration::from_micros(200), Duration::from_millis(5)),
    );
    interrupt::check()
}

/// The refusal that a second writer gets.
pub(crate) fn busy_error(node: &Location) -> Error {
    let problem = match PrivateDir::of(node).mosaic_sign().exists() {
        Ok(true) => {
            "it is open as a mosaic, in this or another process. Close that first, or write elsewhere"
        }
        _ => "another process is writing it. Wait until that has ended, or write elsewhere",
    };
    Error::new(ErrorKind::Exists, problem).at(node)
}

/// The refusal of a write that would discard the work of an interrupted overwrite.
pub(crate) fn overwrite_waiting(node: &Location) -> Error {
    let problem = "an overwrite of it was interrupted, and its work is waiting. Finish that with overwrite and \
                   resume=NAME, or give it up by removing the folder .zarramid in there";
    Error::new(ErrorKind::Exists, problem).at(node)
}

/// A private folder that we hold. Only an exclusive holder may use its methods.
pub(crate) struct LockedDir {
    pub private: PrivateDir,
    /// Absent if the file system has no locks.
    pub lock: Option<LockGuard>,
}

impl LockedDir {
    /// Ends every run, so that no straggler of one can store anything more. Only their results stay.
    pub fn end_runs(&self) -> Result<()> {
        for run in self.private.runs()? {
            let mut ended = self.private.folder.join(&run.name().replace(RUN, ENDED));
            if !run.capabilities().atomic_rename {
                // Without renames, a run ends by losing its marker.
                ended = run;
            } else if run.name().starts_with(RUN) {
                // A deferred job that is computed again has the same token.
                ended.remove()?;
                run.rename(&ended)?;
            }
            ended.remove_all_but(|name| name.starts_with(LOG_PREFIX) || name.starts_with(BLOCK))?;
            ended.remove_if_empty();
        }
        Ok(())
    }

    /// Removes all but the lock and the stale logs. The records go first, so that none outlives what it describes.
    pub fn clear(&self) -> Result<()> {
        self.clear_but(|name| name.starts_with(STALE))
    }

    /// Clears up after a commit, whose levels are all new and so not stale.
    pub fn conclude(&self) -> Result<()> {
        if self.private.node.objects().is_none() {
            self.private.stale_logs()?.iter().try_for_each(Location::remove)?;
        }
        self.clear_but(|_| false)
    }

    fn clear_but(&self, is_kept: impl Fn(&str) -> bool) -> Result<()> {
        self.private.journal().remove()?;
        self.private.intent().remove()?;
        self.private.folder.remove_all_but(|name| name == LOCK || is_kept(name))
    }

    /// Lets go, and removes the folder unless it still holds something.
    pub fn release(self) -> Result<()> {
        let folder = self.private.folder.clone();
        // NFS keeps a removed file, under another name, for as long as it is open.
        self.unlock()?;
        folder.remove_if_empty();
        Ok(())
    }

    /// Gives up a shared lock. If no other writer has one, `tidy` gets the folder for itself.
    pub fn leave(self, tidy: impl FnOnce(Self) -> Result<()>) -> Result<()> {
        let private = self.private.clone();
        if !private.node.capabilities().shared_locks {
            return if private.is_bare()? { Ok(()) } else { tidy(self) };
        }
        drop(self);
        if private.folder.exists()? { private.lock(Duration::ZERO).and_then(tidy) } else { Ok(()) }
    }

    /// Lets go, and leaves the folder.
    pub fn unlock(self) -> Result<()> {
        // A lease removes its own file, and only while that is still its own.
        if self.private.node.objects().is_some() { Ok(()) } else { self.private.folder.join(LOCK).remove() }
    }
}

/// Tells one run of a write from any other.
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

pub(crate) const LOG_PREFIX: &str = "done-";

//! The private folder of a node that is being written, and its lock.

use std::time::{Duration, Instant};

use crate::error::{Error, ErrorKind, Result};
use crate::store::{Location, Locking};

pub(super) const NAME: &str = ".zarramid";
const LOCK: &str = "lock";
const RUN: &str = "run-";

/// A node's private folder, which need not exist.
#[derive(Clone)]
pub(super) struct Private {
    pub node: Location,
    pub folder: Location,
}

impl Private {
    pub fn of(node: &Location) -> Self {
        Self { node: node.clone(), folder: node.join(NAME) }
    }

    pub fn journal(&self) -> Location {
        self.folder.join("journal.json")
    }

    pub fn intent(&self) -> Location {
        self.folder.join("intent.json")
    }

    pub fn workspace(&self, token: u64) -> Location {
        self.folder.join(&format!("{RUN}{token:016x}"))
    }

    pub fn staged(&self) -> Location {
        self.folder.join("new")
    }

    pub fn retired(&self) -> Location {
        self.folder.join("old")
    }

    pub fn is_locked(&self) -> bool {
        let file = self.folder.join(LOCK);
        file.exists().unwrap_or(false) && matches!(file.lock(), Ok(Locking::Busy))
    }

    /// Makes the folder and locks it, waiting up to `patience` for another holder to let go.
    pub fn lock(self, patience: Duration) -> Result<Locked> {
        let deadline = Instant::now() + patience;
        loop {
            let may_wait = Instant::now() < deadline;
            match self.folder.make_folder().and_then(|()| self.folder.join(LOCK).lock()) {
                Ok(Locking::Held(lock)) => return Ok(Locked { private: self, _lock: Some(lock) }),
                Ok(Locking::Unsupported) => return Ok(Locked { private: self, _lock: None }),
                Ok(Locking::Busy) if may_wait => {}
                // The last holder removed the folder between our two steps.
                Err(error) if may_wait && error.kind() == ErrorKind::NotFound => {}
                Ok(Locking::Busy) => {
                    let message =
                        "another process is writing it. Wait until that has ended, or write elsewhere";
                    return Err(Error::new(ErrorKind::Exists, message).about(&self.node));
                }
                Err(error) => return Err(error),
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

/// A private folder that is ours alone, as far as the file system can tell.
pub(super) struct Locked {
    pub private: Private,
    _lock: Option<Box<dyn Send + Sync>>,
}

impl Locked {
    /// Removes every run's workspace, so that no straggler of one can store anything more.
    pub fn end_runs(&self) -> Result<()> {
        let Private { folder, .. } = &self.private;
        for name in folder.list()?.iter().filter(|name| name.starts_with(RUN)) {
            // A rename takes effect at once, whereas stragglers could keep a folder from getting empty.
            let ended = folder.join(&format!("ended-{name}"));
            folder.join(name).rename(&ended)?;
            ended.remove()?;
        }
        Ok(())
    }

    /// Removes everything but the lock. The records go first, so that none outlives what it describes.
    pub fn clear(&self) -> Result<()> {
        let Private { folder, .. } = &self.private;
        self.private.journal().remove()?;
        self.private.intent().remove()?;
        folder.list()?.iter().filter(|name| *name != LOCK).try_for_each(|name| folder.join(name).remove())
    }

    /// Lets go, and removes the folder unless it still holds something.
    pub fn release(self) -> Result<()> {
        let folder = self.private.folder.clone();
        folder.join(LOCK).remove()?;
        // NFS keeps a removed file, under another name, for as long as it is open.
        drop(self);
        folder.remove_if_empty();
        Ok(())
    }
}

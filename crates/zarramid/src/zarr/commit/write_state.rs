//! Inspects and cleans up the private folder that a write has left in a node.

use std::time::Duration;

use super::session::{finish_pending_commit, is_published_in_place};
use crate::base::Result;
use crate::storage::{Location, PrivateDir, WriterClaim};

/// Why a node has a private folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum WriteState {
    /// A writer holds the lock.
    Busy,
    /// A mosaic is open, and has stored all its tiles.
    Idle,
    /// A write was interrupted, and can be resumed.
    Unfinished,
    /// A commit was interrupted.
    CommitPending,
    /// A region write, an append or a mosaic was interrupted before it updated the lower levels.
    Stale,
    /// Only leftover files, which are safe to remove.
    Leftovers,
}

impl WriteState {
    pub fn of(node: &Location) -> Result<Option<Self>> {
        let private = PrivateDir::of(node);
        // An image that is being appended to keeps an empty private folder.
        if !node.can_list() || private.folder.list()?.is_empty() {
            return Ok(None);
        }
        let is_stale = !private.stale_logs()?.is_empty();
        let is_idle = || -> Result<bool> {
            Ok(!is_stale && private.mosaic_marker().exists()? && !private.intent().exists()?)
        };
        Ok(Some(match () {
            () if private.is_locked() || WriterClaim::check_none(&private).is_err() => {
                if is_idle()? {
                    Self::Idle
                } else {
                    Self::Busy
                }
            }
            () if private.intent().exists()? => Self::CommitPending,
            () if private.journal().exists()? && !is_published_in_place(node)? => Self::Unfinished,
            () if is_stale => Self::Stale,
            () => Self::Leftovers,
        }))
    }

    /// Whether a writer may have ended without a flush: the private folder exists, but is not locked.
    pub fn is_abandoned(node: &Location) -> bool {
        let private = PrivateDir::of(node);
        node.can_list() && private.folder.exists().unwrap_or(false) && !private.is_locked()
    }

    pub fn is_locked(self) -> bool {
        matches!(self, Self::Busy | Self::Idle)
    }

    /// Finishes an interrupted commit and removes leftover files. Leaves unfinished writes alone.
    pub fn tidy(node: &Location) -> Result<()> {
        finish_pending_commit(node)?;
        if Self::of(node)? != Some(Self::Leftovers) {
            PrivateDir::of(node).folder.remove_if_empty();
            return Ok(());
        }
        let locked = PrivateDir::of(node).lock(Duration::ZERO)?;
        if !locked.private.journal().exists()? {
            locked.clear()?;
        }
        locked.release()
    }
}

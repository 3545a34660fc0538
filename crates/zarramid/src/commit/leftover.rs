//! What a write has left in a node, and clearing it away.

use std::time::Duration;

use super::private::Private;
use super::settle;
use crate::error::Result;
use crate::store::Location;

/// Why a node has a private folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Leftover {
    /// A writer holds the lock.
    Busy,
    /// A write was interrupted. Its work is worth keeping.
    Unfinished,
    /// A commit was cut short.
    CutShort,
    /// Nothing that matters.
    Litter,
}

impl Leftover {
    pub fn of(node: &Location) -> Result<Option<Self>> {
        let private = Private::of(node);
        Ok(Some(match () {
            () if !private.folder.exists()? => return Ok(None),
            () if private.is_locked() => Self::Busy,
            () if private.intent().exists()? => Self::CutShort,
            () if private.journal().exists()? => Self::Unfinished,
            () => Self::Litter,
        }))
    }

    /// Finishes a commit that was cut short, and removes litter. Other writes stay as they are.
    pub fn tidy(node: &Location) -> Result<()> {
        settle(node)?;
        if Self::of(node)? != Some(Self::Litter) {
            return Ok(());
        }
        let locked = Private::of(node).lock(Duration::ZERO)?;
        if !locked.private.journal().exists()? {
            locked.clear()?;
        }
        locked.release()
    }
}

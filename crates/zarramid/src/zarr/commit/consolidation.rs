//! Consolidates the metadata of a group once, for a job that writes many of its images.
//!
//! Updating it after each image would take quadratic time, and leaving it out of date would give readers wrong
//! pixels. So it is withdrawn while the job runs. If the job is killed, the next such job restores it.

use super::session::GroupLock;
use crate::base::{ErrorKind, Result, interrupt};
use crate::storage::Location;
use crate::zarr::node::{
    consolidated_above, keeps_consolidated, restore_consolidated, withdraw_consolidated,
};

/// The groups whose consolidated metadata is withdrawn, innermost first.
#[must_use]
pub(crate) struct Consolidation(Vec<Location>);

impl Consolidation {
    /// Finds the groups at and above `root` that have consolidated metadata, or have had it withdrawn.
    pub fn of(root: &Location) -> Result<Self> {
        let (keeps_own, outer) = root.both(|| keeps_consolidated(root), || consolidated_above(root))?;
        Ok(Self(keeps_own.then(|| root.clone()).into_iter().chain(outer).collect()))
    }

    pub fn only(group: &Location) -> Self {
        Self(vec![group.clone()])
    }

    /// Runs `work`, which changes `count` nodes below `root`.
    pub fn after<T>(root: &Location, count: usize, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if count < 2 {
            return work();
        }
        let own = Self::of(root)?;
        let result = own.withdraw().and_then(|()| work());
        let restored = own.restore();
        result.and_then(|value| restored.map(|()| value))
    }

    pub fn withdraw(&self) -> Result<()> {
        self.each_locked(withdraw_consolidated)
    }

    pub fn restore(&self) -> Result<()> {
        interrupt::finishing(|| self.each_locked(restore_consolidated))
    }

    /// Skips a group that another writer has locked for itself, or that we may not change.
    fn each_locked(&self, change: fn(&Location, &Location) -> Result<()>) -> Result<()> {
        for group in &self.0 {
            match GroupLock::take(group) {
                Err(error) if error.kind() == ErrorKind::Exists || error.lacks_right() => {}
                lock => change(group, lock?.session.workspace())?,
            }
        }
        Ok(())
    }
}

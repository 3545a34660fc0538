//! The steps of a commit. If they are interrupted at any point, any process can finish them.

use serde::{Deserialize, Serialize};

use super::journal::record_bytes;
use crate::base::{Error, Result, interrupt};
use crate::storage::{Location, Move, PrivateDir, Swap, Transaction};
use crate::zarr::ngff::{LABELS, TABLES, Version, own_unlisted_labels, parent_image, with_labels};
use crate::zarr::node::{
    Attributes, Node, consolidated_above, has_consolidated, json_bytes, reconsolidate, refresh_consolidated,
};
use crate::zarr::table::remove_tables;

/// Limits the rewrites of a label list that writers keep overwriting. The last writer completes the list.
const MAX_LIST_ATTEMPTS: usize = 8;

/// What a commit does besides moving `new/` into the node.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Intent {
    /// The paths to move out first, relative to the node and in order, starting with the metadata.
    pub retire: Vec<String>,
    /// Files to keep under another key, on file systems without hard links.
    #[serde(default)]
    pub moves: Vec<Move>,
    pub listing: Option<Listing>,
    /// Attributes for the labels group, besides its list.
    #[serde(default)]
    pub label_attributes: Attributes,
    /// For a label image: its image's tables that refer to the ids being replaced.
    #[serde(default)]
    pub obsolete_tables: Vec<String>,
    /// Whether each step must be on disk before the next.
    pub sync: bool,
}

/// Label images to add to the list of their group, which other writers may also be updating.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Listing {
    /// The node itself is a label image.
    Itself(Version),
    /// The node is an image, and these label images are written with it.
    Children(Version, Vec<String>),
}

/// A failed commit, which was either rolled back or left for another process to finish.
pub(super) enum CommitFailure {
    RolledBack(Error),
    Incomplete(Error),
}

impl CommitFailure {
    pub fn into_error(self) -> Error {
        match self {
            Self::RolledBack(error) => error,
            Self::Incomplete(error) => error.with_note("Then open it, which completes the commit"),
        }
    }
}

/// Locks a group before its consolidated metadata is updated, if the group needs a lock.
pub(super) type LockGroup<G> = fn(&Location) -> Result<Option<G>>;

impl Intent {
    fn swap(&self) -> Swap<'_> {
        Swap { retire: &self.retire, moves: &self.moves, sync: self.sync }
    }

    /// Records the intent, and carries it out.
    pub(super) fn commit<G>(
        &self,
        private: &PrivateDir,
        workspace: &Location,
        lock_group: LockGroup<G>,
    ) -> Result<(), CommitFailure> {
        let failure = |error, is_undone: Result<bool>| match is_undone {
            Ok(true) => CommitFailure::RolledBack(error),
            _ => CommitFailure::Incomplete(error),
        };
        let transaction = private.node.transaction();
        let cancel = || Ok(private.staged().exists()? && private.intent().remove().map(|()| true)?);
        transaction
            .record(private, self.swap(), &record_bytes(self), workspace)
            .map_err(|error| failure(error, cancel()))?;
        self.carry_out(&*transaction, private, lock_group)
            .map_err(|error| failure(error, transaction.roll_back(private, self.swap())))
    }

    /// Runs or repeats every step, except for removing the private folder.
    pub(super) fn carry_out<G>(
        &self,
        transaction: &dyn Transaction,
        private: &PrivateDir,
        lock_group: LockGroup<G>,
    ) -> Result<()> {
        // Ctrl-C must not end the wait for a lock here: readers would be left without an image.
        interrupt::finishing(|| self.run_steps(transaction, private, lock_group))
    }

    fn run_steps<G>(
        &self,
        transaction: &dyn Transaction,
        private: &PrivateDir,
        lock_group: LockGroup<G>,
    ) -> Result<()> {
        let node = &private.node;
        let incoming = transaction.retire_old(private, self.swap())?;
        if let Some(image) = parent_image(node).filter(|_| !self.obsolete_tables.is_empty()) {
            let locked = PrivateDir::of(&image.join(TABLES)).lock(private.lock_timeout())?;
            remove_tables(&image, &self.obsolete_tables, &locked.private.folder, self.sync)?;
            locked.clear().and_then(|()| locked.release())?;
        }
        if let Some(Listing::Children(version, names)) = &self.listing {
            transaction.publish(&incoming.join(LABELS), &node.join(LABELS), self.sync)?;
            incoming.join(LABELS).remove()?;
            self.add_to_label_list(&node.join(LABELS), names, *version, |_| Ok(()))?;
        }
        let publish = || transaction.publish(&incoming, node, self.sync);
        if let (Some(Listing::Itself(version)), Some(labels)) = (&self.listing, node.parent()) {
            let refresh = |workspace: &Location| refresh_consolidated(node, workspace, lock_group);
            return publish()
                .and_then(|()| self.add_to_label_list(&labels, &[node.name()], *version, refresh));
        }
        // The node's own metadata may not have arrived yet, but the staged copy tells the same.
        let has_own = || Ok(!node.is_remote() || has_consolidated(&incoming)? || has_consolidated(node)?);
        let ((), (has_own, outer)) =
            node.both(publish, || node.both(has_own, || consolidated_above(node)))?;
        let mut groups = has_own.then_some(node).into_iter().chain(&outer);
        groups.try_for_each(|group| reconsolidate(group, &private.folder, lock_group))
    }

    /// Adds `names` to the list of labels, then calls `refresh` with a workspace, all under the list's lock.
    fn add_to_label_list(
        &self,
        labels: &Location,
        names: &[String],
        version: Version,
        refresh: impl FnOnce(&Location) -> Result<()>,
    ) -> Result<()> {
        let private = PrivateDir::of(labels);
        let locked = private.clone().lock(private.lock_timeout())?;
        let mut names = Vec::from(names);
        for _ in 0..MAX_LIST_ATTEMPTS {
            let mut group = with_labels(Node::read_unless_emptied(labels)?.as_ref(), &names, version);
            group.attributes.extend(self.label_attributes.clone());
            for (name, document) in group.documents() {
                labels.join(name).write_durably(&json_bytes(&document), &private.folder, self.sync)?;
            }
            // Without global locks, a writer on another machine may have replaced the list meanwhile.
            names =
                if labels.capabilities().global_locks { Vec::new() } else { own_unlisted_labels(labels)? };
            if names.is_empty() {
                break;
            }
        }
        refresh(&private.folder)?;
        locked.clear()?;
        locked.release()
    }
}

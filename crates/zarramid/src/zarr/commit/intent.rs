//! The commit itself: a series of renames, or in a bucket of copies, that can be cut short anywhere, and taken up again by anyone.

use serde::{Deserialize, Serialize};

use super::journal::record_bytes;
use crate::base::{Error, Result, interrupt};
use crate::storage::{Location, Move, PrivateDir, Swap};
use crate::zarr::ngff::{LABELS, TABLES, Version, above_labels, own_unlisted_labels, with_labels};
use crate::zarr::node::{Attributes, Node, json_bytes, refresh_consolidated};
use crate::zarr::table::remove_tables;

/// Writers that keep undoing each other's lists leave the rest to the one that comes last.
const MOST_LISTINGS: usize = 8;

/// What a commit does besides moving `new/` into the node.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Intent {
    /// The paths within the node to move out first, in order, starting with the metadata.
    pub retire: Vec<String>,
    /// Files that are to stay under another key, where they can't be linked.
    #[serde(default)]
    pub moves: Vec<Move>,
    pub listing: Option<Listing>,
    /// What the group of labels is to have besides its list.
    #[serde(default)]
    pub label_attributes: Attributes,
    /// For a label image: the tables of its image that describe the ids that it replaces.
    #[serde(default)]
    pub obsolete_tables: Vec<String>,
    /// Whether each step must be on disk before the next.
    pub sync: bool,
}

/// Label images to add to their group's list, which others may be adding to as well.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Listing {
    /// The node itself is a label image.
    Itself(Version),
    /// These are written along with the node, which is their image.
    Children(Version, Vec<String>),
}

/// What became of a commit that failed.
pub(super) enum CommitFailure {
    TakenBack(Error),
    CutShort(Error),
}

impl CommitFailure {
    pub fn into_error(self) -> Error {
        match self {
            Self::TakenBack(error) => error,
            Self::CutShort(error) => error.with_note("Opening it then completes its commit"),
        }
    }
}

/// Waits for the lock on a group whose consolidated metadata is to be updated, if it needs one.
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
            Ok(true) => CommitFailure::TakenBack(error),
            _ => CommitFailure::CutShort(error),
        };
        let transaction = private.node.transaction();
        let cancel = || Ok(private.staged().exists()? && private.intent().remove().map(|()| true)?);
        transaction
            .record(private, self.swap(), &record_bytes(self), workspace)
            .map_err(|error| failure(error, cancel()))?;
        self.carry_out(private, lock_group)
            .map_err(|error| failure(error, transaction.roll_back(private, self.swap())))
    }

    /// Takes or repeats every step, except for removing the private folder.
    pub(super) fn carry_out<G>(&self, private: &PrivateDir, lock_group: LockGroup<G>) -> Result<()> {
        // Ctrl-C must not end the wait for a lock here: readers would be left without an image.
        interrupt::finishing(|| self.take_steps(private, lock_group))
    }

    fn take_steps<G>(&self, private: &PrivateDir, lock_group: LockGroup<G>) -> Result<()> {
        let (node, transaction) = (&private.node, private.node.transaction());
        let incoming = transaction.withdraw(private, self.swap())?;
        if let Some(image) = above_labels(node).filter(|_| !self.obsolete_tables.is_empty()) {
            let locked = PrivateDir::of(&image.join(TABLES)).lock(private.patience())?;
            remove_tables(&image, &self.obsolete_tables, &locked.private.folder, self.sync)?;
            locked.clear().and_then(|()| locked.release())?;
        }
        if let Some(Listing::Children(version, names)) = &self.listing {
            transaction.publish(&incoming.join(LABELS), &node.join(LABELS), self.sync)?;
            incoming.join(LABELS).remove()?;
            self.list_labels(&node.join(LABELS), names, *version, |_| Ok(()))?;
        }
        transaction.publish(&incoming, node, self.sync)?;
        let refresh = |workspace: &Location| refresh_consolidated(node, workspace, lock_group);
        match (&self.listing, node.parent()) {
            (Some(Listing::Itself(version)), Some(labels)) => {
                self.list_labels(&labels, &[node.name()], *version, refresh)
            }
            _ => refresh(&private.folder),
        }
    }

    /// Adds `names` to the list of labels, and then calls `refresh` with a workspace, all under the list's lock.
    fn list_labels(
        &self,
        labels: &Location,
        names: &[String],
        version: Version,
        refresh: impl FnOnce(&Location) -> Result<()>,
    ) -> Result<()> {
        let private = PrivateDir::of(labels);
        let locked = private.clone().lock(private.patience())?;
        let mut names = Vec::from(names);
        for _ in 0..MOST_LISTINGS {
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

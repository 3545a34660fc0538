//! The commit itself: a series of renames, or in a bucket of copies, that can be cut short anywhere, and taken up again by anyone.

use serde::{Deserialize, Serialize};

use super::copying;
use super::journal::{load_record, save_record};
use super::private::{LONG_WAIT, LockedDir, PrivateDir, long_wait};
use super::session::GroupLock;
use crate::base::{Error, ErrorKind, Result, interrupt};
use crate::storage::{EntryKind, Location, LockMode, sync_folders};
use crate::zarr::ngff::{LABELS, TABLES, Version, above_labels, is_plate, own_unlisted_labels, with_labels};
use crate::zarr::node::{Attributes, DOCUMENTS, Node, json_bytes, refresh_consolidated};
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

/// A file that goes from a retired folder into `new/`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Move {
    /// The folder's place in the list of what is retired.
    pub retiree: usize,
    /// Within that folder.
    pub from: String,
    /// Within the node.
    pub to: String,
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
            Self::CutShort(error) => error.noting("Opening it then completes its commit"),
        }
    }
}

impl Intent {
    /// Records it, and carries it out.
    pub(super) fn commit(&self, private: &PrivateDir, workspace: &Location) -> Result<(), CommitFailure> {
        let failure = |error, is_undone: Result<bool>| match is_undone {
            Ok(true) => CommitFailure::TakenBack(error),
            _ => CommitFailure::CutShort(error),
        };
        self.record(private, workspace).map_err(|error| failure(error, self.take_back(private)))?;
        self.carry_out(private).map_err(|error| {
            failure(error, if private.node.is_remote() { Ok(false) } else { self.take_back(private) })
        })
    }

    /// Makes the decision to commit.
    fn record(&self, private: &PrivateDir, workspace: &Location) -> Result<()> {
        if private.node.is_remote() && self.retire.is_empty() {
            return save_record(self, &private.intent(), workspace);
        }
        // The record must never be on disk by name alone, so it is flushed before it gets that name.
        // In a bucket, the rename shows that we may copy and remove, before anything depends on it.
        let draft = workspace.join("intent.draft");
        save_record(self, &draft, workspace)?;
        if self.sync {
            draft.sync()?;
        }
        draft.rename(&private.intent())?;
        if self.sync { sync_folders([&private.intent()], &private.node) } else { Ok(()) }
    }

    /// Does, or does again, every step; but for removing the private folder.
    fn carry_out(&self, private: &PrivateDir) -> Result<()> {
        // To give up waiting for a lock would leave other readers without an image.
        interrupt::finishing(|| self.take_steps(private))
    }

    fn take_steps(&self, private: &PrivateDir) -> Result<()> {
        let node = &private.node;
        let incoming = if node.is_remote() { private.staged() } else { private.incoming() };
        if node.is_remote() {
            copying::clear_out(&self.retire, private)?;
        } else if !incoming.exists()? {
            self.move_out(private)?;
        }
        if let Some(image) = above_labels(node).filter(|_| !self.obsolete_tables.is_empty()) {
            let locked = PrivateDir::of(&image.join(TABLES)).lock(long_wait(node))?;
            remove_tables(&image, &self.obsolete_tables, &locked.private.folder, self.sync)?;
            locked.clear().and_then(|()| locked.release())?;
        }
        if let Some(Listing::Children(version, names)) = &self.listing {
            self.move_in(&incoming.join(LABELS), &node.join(LABELS))?;
            incoming.join(LABELS).remove()?;
            self.list_labels(&node.join(LABELS), names, *version, None)?;
        }
        self.move_in(&incoming, node)?;
        match (&self.listing, node.parent()) {
            (Some(Listing::Itself(version)), Some(labels)) => {
                self.list_labels(&labels, &[node.name()], *version, Some(node))?
            }
            _ => refresh_consolidated(node, &private.folder, turn_if_plate)?,
        }
        Ok(())
    }

    /// The first half. Nothing is moved in before it is done, so whatever it finds is old.
    fn move_out(&self, private: &PrivateDir) -> Result<()> {
        for (path, retiree) in self.retirees(private) {
            move_if_there(&private.node.descend(path)?, &retiree)?;
        }
        let moves = self.movers(private)?;
        moves.iter().try_for_each(|(from, to)| move_if_there(from, to))?;
        if self.sync && private.retired().exists()? {
            sync_folders(moves.iter().map(|(_, to)| to), &private.staged())?;
            [&private.retired(), &private.folder, &private.node].into_iter().try_for_each(Location::sync)?;
        }
        private.staged().rename(&private.incoming())?;
        if self.sync { private.folder.sync() } else { Ok(()) }
    }

    /// Undoes a commit that failed in its first half, and says whether it could.
    fn take_back(&self, private: &PrivateDir) -> Result<bool> {
        if !private.staged().exists()? {
            return Ok(false);
        }
        self.movers(private)?.iter().try_for_each(|(from, to)| move_if_there(to, from))?;
        for (path, retiree) in self.retirees(private).rev() {
            move_if_there(&retiree, &private.node.descend(path)?)?;
        }
        private.intent().remove().map(|()| true)
    }

    fn retirees(&self, private: &PrivateDir) -> impl DoubleEndedIterator<Item = (&String, Location)> {
        self.retire
            .iter()
            .enumerate()
            .map(|(number, path)| (path, private.retired().join(&number.to_string())))
    }

    fn movers(&self, private: &PrivateDir) -> Result<Vec<(Location, Location)>> {
        let ends = |Move { retiree, from, to }: &Move| {
            Ok((private.retired().join(&retiree.to_string()).descend(from)?, private.staged().descend(to)?))
        };
        self.moves.iter().map(ends).collect()
    }

    /// Merges the folder `from` into `to`. Each node's metadata comes after all that is below it.
    fn move_in(&self, from: &Location, to: &Location) -> Result<()> {
        if from.is_remote() {
            return copying::copy_in(from, to);
        }
        let mut names = from.list()?;
        names.sort_by_key(|name| DOCUMENTS.iter().position(|document| document == name));
        for name in names {
            let (new, place) = (from.join(&name), to.join(&name));
            if self.sync && DOCUMENTS.contains(&name.as_str()) {
                to.sync()?;
            }
            match (new.kind()?, place.kind()?) {
                (Some(EntryKind::Folder), Some(EntryKind::Folder)) => self.move_in(&new, &place)?,
                _ => new.rename(&place)?,
            }
        }
        if self.sync { to.sync() } else { Ok(()) }
    }

    /// Adds `names` to the list, and refreshes what covers `changed`, under the list's lock.
    fn list_labels(
        &self,
        labels: &Location,
        names: &[String],
        version: Version,
        changed: Option<&Location>,
    ) -> Result<()> {
        let locked = PrivateDir::of(labels).lock(long_wait(labels))?;
        let workspace = &locked.private.folder;
        // Where locks stay on one machine, another may have replaced the list meanwhile. So it is checked after each write.
        let mut names = Vec::from(names);
        for _ in 0..MOST_LISTINGS {
            let mut group = with_labels(Node::read_unless_emptied(labels)?.as_ref(), &names, version);
            group.attributes.extend(self.label_attributes.clone());
            for (name, document) in group.documents() {
                labels.join(name).write_durably(&json_bytes(&document), workspace, self.sync)?;
            }
            names = if labels.is_remote() { Vec::new() } else { own_unlisted_labels(labels)? };
            if names.is_empty() {
                break;
            }
        }
        changed.map_or(Ok(()), |label| refresh_consolidated(label, workspace, turn_if_plate))?;
        locked.clear()?;
        locked.release()
    }
}

/// Writers of other wells replace the file that has both a plate's list and its consolidated metadata.
fn turn_if_plate(group: &Location) -> Result<Option<GroupLock>> {
    match Node::read(group) {
        Ok(Some(node)) if is_plate(&node) => GroupLock::take_if_possible(group),
        _ => Ok(None),
    }
}

fn move_if_there(from: &Location, to: &Location) -> Result<()> {
    if from.exists()? { from.rename(to) } else { Ok(()) }
}

/// Whether a commit of `node` is under way.
pub(crate) fn is_committing(node: &Location) -> bool {
    let private = PrivateDir::of(node);
    private.intent().is_file().unwrap_or(false) && private.is_locked()
}

/// Finishes a commit of `node` that was cut short, or waits for one that is under way.
pub(crate) fn finish_pending_commit(node: &Location) -> Result<()> {
    let intent = PrivateDir::of(node).intent();
    if !intent.is_file()? {
        return Ok(());
    }
    // A mosaic keeps the lock after its commit.
    let is_pending = || intent.is_file().unwrap_or(true);
    match PrivateDir::of(node).lock_while(LockMode::Exclusive, |waited| waited < LONG_WAIT && is_pending()) {
        Ok(locked) => finish_commit(&locked).and_then(|()| locked.release()),
        Err(error) if matches!(error.kind(), ErrorKind::Exists | ErrorKind::NotFound) && !is_pending() => {
            Ok(())
        }
        Err(error) => Err(error),
    }
}

/// Carries out the intent that is on record, if one is.
pub(super) fn finish_commit(locked: &LockedDir) -> Result<()> {
    let Some(intent) = load_record::<Intent>(&locked.private.intent())? else { return Ok(()) };
    intent.carry_out(&locked.private).and_then(|()| locked.conclude())
}

//! One write to one node, from taking the lock to the commit.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use rayon::prelude::*;

use super::journal::{load, save};
use super::private::{Locked, Private};
use super::{Intent, Journal};
use crate::error::Result;
use crate::runtime::Crew;
use crate::store::{Kind, Location};
use crate::zarr::{Document, to_bytes};

/// Long enough for a reader that is only tidying up to let go of the lock.
const PATIENCE: Duration = Duration::from_millis(200);

/// The right to write a node. If it is dropped, the write stays unfinished.
pub(crate) struct Transaction {
    locked: Locked,
    /// The folders that were made for it, innermost first.
    made: Vec<Location>,
    journal: Option<Journal>,
    /// Where this run's files are until they are whole.
    pub workspace: Location,
}

impl Transaction {
    /// Locks the node, which is made if need be.
    pub fn open(node: &Location) -> Result<Self> {
        let ancestors = std::iter::successors(Some(node.clone()), Location::parent);
        let made = ancestors.take_while(|folder| matches!(folder.kind(), Ok(None))).collect();
        node.make_folder()?;
        let locked = Private::of(node).lock(PATIENCE)?;
        let token = RandomState::new().hash_one(std::process::id());
        let workspace = locked.private.folder.join(&format!("run-{token:016x}"));
        Ok(Self { locked, made, journal: None, workspace })
    }

    /// Discards what an earlier, unfinished write left, and records this one.
    pub fn begin(&mut self, journal: Journal) -> Result<()> {
        self.discard(load(&self.locked.private.journal())?.as_ref())?;
        self.workspace.make_folder()?;
        save(self.journal.insert(journal), &self.locked.private.journal(), &self.workspace)
    }

    fn discard(&self, journal: Option<&Journal>) -> Result<()> {
        let node = &self.locked.private.node;
        if let Some(journal) = journal.filter(|journal| !journal.staged) {
            journal.written.entries(node)?.iter().try_for_each(|entry| node.descend(entry)?.remove())?;
        }
        self.locked.clear()
    }

    /// The folder that stands for the node while its pixels are written.
    pub fn target(&self) -> Location {
        let private = &self.locked.private;
        if self.journal.as_ref().is_some_and(|journal| journal.staged) {
            private.staged()
        } else {
            private.node.clone()
        }
    }

    /// Holds the metadata of the node at `path`, within this one, ready for the commit.
    pub fn stage(&self, path: &str, documents: Vec<Document>) -> Result<()> {
        let folder = self.locked.private.staged().join(path);
        documents
            .iter()
            .try_for_each(|(name, document)| folder.join(name).write(&to_bytes(document), &self.workspace))
    }

    /// Waits until all that was written is on disk.
    pub fn sync(&self, crew: &Crew) -> Result<()> {
        let private = &self.locked.private;
        sync_tree(&private.staged(), crew)?;
        if let Some(journal) = self.journal.as_ref().filter(|journal| !journal.staged) {
            let entries = journal.written.entries(&private.node)?;
            entries.par_iter().try_for_each(|entry| sync_tree(&private.node.join(entry), crew))?;
        }
        self.made.iter().filter_map(Location::parent).try_for_each(|folder| folder.sync())
    }

    /// Records the decision to commit, and carries it out.
    pub fn commit(self, intent: &Intent) -> Result<()> {
        let private = &self.locked.private;
        // The record must never be on disk by name alone, so it is flushed before it gets that name.
        let draft = self.workspace.join("intent.json");
        save(intent, &draft, &self.workspace)?;
        if intent.sync {
            draft.sync()?;
        }
        draft.rename(&private.intent())?;
        if intent.sync {
            [&private.folder, &private.node].into_iter().try_for_each(Location::sync)?;
        }
        intent.carry_out(self.locked)
    }

    /// Takes back all that this transaction did.
    pub fn abandon(self) -> Result<()> {
        if self.journal.is_some() {
            self.discard(self.journal.as_ref())?;
        }
        self.locked.release()?;
        self.made.iter().all(Location::remove_if_empty);
        Ok(())
    }
}

fn sync_tree(location: &Location, crew: &Crew) -> Result<()> {
    crew.check()?;
    match location.kind()? {
        None => return Ok(()),
        Some(Kind::Folder) => {
            location.list()?.par_iter().try_for_each(|name| sync_tree(&location.join(name), crew))?
        }
        Some(Kind::File) => {}
    }
    location.sync()
}

//! One write to one node, from taking the lock to the commit.

use std::time::Duration;

use rayon::prelude::*;

use super::journal::{load, save};
use super::private::{Locked, Private};
use super::{Intent, Journal, Site, Token};
use crate::error::Result;
use crate::ngff::LABELS;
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
    token: Token,
}

impl Transaction {
    /// Locks the node, which is made if need be.
    pub fn open(node: &Location, token: Token) -> Result<Self> {
        let ancestors = std::iter::successors(Some(node.clone()), Location::parent);
        let made = ancestors.take_while(|folder| matches!(folder.kind(), Ok(None))).collect();
        node.make_folder()?;
        Ok(Self { locked: Private::of(node).lock(PATIENCE)?, made, journal: None, token })
    }

    /// Discards what an earlier, unfinished write left, and records this one.
    pub fn begin(&mut self, journal: Journal) -> Result<()> {
        self.discard(load(&self.locked.private.journal())?.as_ref())?;
        self.journal = Some(journal.clone());
        let workspace = self.site().workspace;
        workspace.make_folder()?;
        save(&journal, &self.locked.private.journal(), &workspace)
    }

    /// Lets go of the lock, and leaves the write as it is.
    pub fn suspend(self) -> Result<()> {
        self.locked.release()
    }

    /// Takes up a write that was suspended, in this process or another.
    pub fn rejoin(node: &Location, token: Token, journal: Journal) -> Result<Self> {
        let site = Site::new(node, token, journal.staged);
        site.check()?;
        let transaction = Self { journal: Some(journal), ..Self::open(node, token)? };
        site.check()?;
        Ok(transaction)
    }

    fn discard(&self, journal: Option<&Journal>) -> Result<()> {
        let node = &self.locked.private.node;
        self.locked.end_runs()?;
        if let Some(journal) = journal.filter(|journal| !journal.staged) {
            journal.written.entries(node)?.iter().try_for_each(|entry| node.descend(entry)?.remove())?;
            node.join(LABELS).remove_if_empty();
        }
        self.locked.clear()
    }

    pub fn site(&self) -> Site {
        let is_staged = self.journal.as_ref().is_some_and(|journal| journal.staged);
        Site::new(&self.locked.private.node, self.token, is_staged)
    }

    /// Holds the metadata of the node at `path`, within this one, ready for the commit.
    pub fn stage(&self, path: &str, documents: Vec<Document>) -> Result<()> {
        let (folder, workspace) = (self.locked.private.staged().join(path), self.site().workspace);
        documents
            .iter()
            .try_for_each(|(name, document)| folder.join(name).write(&to_bytes(document), &workspace))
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
        let workspace = self.site().workspace;
        let draft = workspace.join("intent.json");
        save(intent, &draft, &workspace)?;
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

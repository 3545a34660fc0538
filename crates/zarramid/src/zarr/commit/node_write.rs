//! One write to one node, from taking the lock to the commit.

use rayon::prelude::*;

use super::intent::{CommitFailure, Intent};
use super::journal::{Journal, WriteIdentity, record_bytes};
use super::resume_log::{FileSet, retain_records};
use super::session::lock_if_plate;
use super::staging::StagingDir;
use crate::base::{Error, Result, Workers};
use crate::storage::{BRIEF_WAIT, Location, LockedDir, PrivateDir, RunId, sync_tree};
use crate::zarr::ngff::LABELS;
use crate::zarr::node::{Document, write_documents};

/// The right to write a node. If it is dropped, the write stays unfinished.
pub(crate) struct NodeWrite {
    locked: LockedDir,
    /// The folders that were made for it, innermost first.
    made: Vec<Location>,
    journal: Option<Journal>,
    token: RunId,
}

impl NodeWrite {
    /// Locks the node, which is made if need be.
    pub fn open(node: &Location, token: RunId) -> Result<Self> {
        let ancestors = std::iter::successors(Some(node.clone()), Location::parent);
        let made = ancestors
            .take_while(|folder| node.local_path().is_some() && matches!(folder.kind(), Ok(None)))
            .collect();
        node.make_folder()?;
        Ok(Self { locked: PrivateDir::of(node).lock(BRIEF_WAIT)?, made, journal: None, token })
    }

    /// Records this write. An earlier, unfinished one is continued if it has the same id, or else discarded.
    pub fn begin(&mut self, journal: Journal) -> Result<()> {
        let private = &self.locked.private;
        if !private.is_bare()? {
            match Journal::of(&private.node)? {
                Some(earlier) if earlier.work.id == journal.work.id => self.locked.end_runs()?,
                // What a torn journal stood for is not known, but it must not be in this write's way.
                None if private.journal().exists()? => self.discard(Some(&journal))?,
                earlier => self.discard(earlier.as_ref())?,
            }
        }
        self.journal = Some(journal.clone());
        let (workspace, file) = (self.staging_dir().workspace, self.locked.private.journal());
        let step = |&is_first: &bool| {
            if is_first { workspace.mark_folder() } else { file.write(&record_bytes(&journal), &workspace) }
        };
        workspace.each(&[true, false], step).map(drop)
    }

    /// Makes only these files of the earlier runs count as finished, for each source.
    pub fn keep_only(&self, files: &[FileSet]) -> Result<()> {
        retain_records(&self.locked.private.node, files, &self.staging_dir().workspace)
    }

    /// Replaces what the journal says of the work.
    pub fn record(&mut self, work: WriteIdentity) -> Result<()> {
        let workspace = self.staging_dir().workspace;
        let Some(journal) = &mut self.journal else { return Ok(()) };
        journal.work = work;
        self.locked.private.journal().write(&record_bytes(journal), &workspace)
    }

    /// Lets go of the lock, and leaves the write as it is.
    pub fn suspend(self) -> Result<()> {
        self.locked.release()
    }

    /// Takes up a write that was suspended, in this process or another.
    pub fn rejoin(node: &Location, token: RunId, journal: Journal) -> Result<Self> {
        let staging_dir = StagingDir::new(node, token, journal.staged);
        staging_dir.check()?;
        let transaction = Self { journal: Some(journal), ..Self::open(node, token)? };
        staging_dir.check()?;
        Ok(transaction)
    }

    fn discard(&self, journal: Option<&Journal>) -> Result<()> {
        let node = &self.locked.private.node;
        self.locked.end_runs()?;
        if let Some(journal) = journal.filter(|journal| !journal.staged) {
            node.each(&journal.written.entries(node)?, |entry| node.descend(entry)?.remove())?;
            node.join(LABELS).remove_if_empty();
        }
        self.locked.clear()
    }

    pub fn staging_dir(&self) -> StagingDir {
        let is_staged = self.journal.as_ref().is_some_and(|journal| journal.staged);
        StagingDir::new(&self.locked.private.node, self.token, is_staged)
    }

    /// Holds the metadata of nodes, by their paths within this one, ready for the commit.
    pub fn stage(&self, nodes: &[(&str, Vec<Document>)]) -> Result<()> {
        let (staging, workspace) = (self.staging(), self.staging_dir().workspace);
        staging
            .each(nodes, |(path, documents)| write_documents(&staging.join(path), documents, &workspace))
            .map(drop)
    }

    /// The folder whose contents the commit moves into the node.
    pub fn staging(&self) -> Location {
        self.locked.private.staged()
    }

    /// Waits until all that was written is on disk.
    pub fn sync(&self, workers: &Workers) -> Result<()> {
        let private = &self.locked.private;
        if !private.node.capabilities().needs_sync {
            return Ok(());
        }
        sync_tree(&private.staged(), workers)?;
        if let Some(journal) = self.journal.as_ref().filter(|journal| !journal.staged) {
            let entries = journal.written.entries(&private.node)?;
            entries.par_iter().try_for_each(|entry| sync_tree(&private.node.join(entry), workers))?;
        }
        // An earlier run may have made the folder, too.
        let made = self.made.iter().skip(1).chain([&private.node]);
        made.filter_map(Location::parent).try_for_each(|folder| folder.sync())
    }

    /// Records the decision to commit, and carries it out.
    pub fn commit(self, intent: &Intent) -> Result<()> {
        match intent.commit(&self.locked.private, &self.staging_dir().workspace, lock_if_plate) {
            Ok(()) => self.locked.conclude().and_then(|()| self.locked.release()),
            Err(CommitFailure::TakenBack(error)) => Err(self.fail(error)),
            Err(failure) => Err(failure.into_error()),
        }
    }

    /// Ends a write that failed with `error`, which is returned, and is the one to report.
    pub fn fail(self, error: Error) -> Error {
        match self.end() {
            Ok(false) => error,
            Ok(true) | Err(_) => {
                error.with_note("What is finished is kept: run it again with resume to go on")
            }
        }
    }

    /// Stops this run, and says whether there is work to resume. If there isn't, it leaves no trace.
    pub fn end(self) -> Result<bool> {
        let mut is_kept = false;
        if let Some(journal) = &self.journal {
            self.locked.end_runs()?;
            let private = &self.locked.private;
            is_kept = journal.progress(&private.node)?.0 > 0 || !private.kept_blocks()?.is_empty();
            if !is_kept {
                self.discard(Some(journal))?;
            }
        }
        self.locked.release()?;
        self.made.iter().all(Location::remove_if_empty);
        Ok(is_kept)
    }
}

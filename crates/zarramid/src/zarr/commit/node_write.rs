//! One write to one node, from taking the lock to the commit.

use rayon::prelude::*;

use super::intent::{CommitFailure, Intent};
use super::journal::{Journal, WriteIdentity, record_bytes};
use super::resume_log::{FileSet, retain_records};
use super::session::lock_if_plate;
use super::staging::StagingDir;
use crate::base::{Error, Result, Workers};
use crate::storage::{
    BRIEF_WAIT, Location, LockedDir, PrivateDir, RunId, interrupted_overwrite_error, sync_tree,
};
use crate::zarr::ngff::LABELS;
use crate::zarr::node::{Document, write_documents};

/// An exclusive write of a node. Dropping it leaves the write unfinished.
pub(crate) struct NodeWrite {
    locked: LockedDir,
    created_folders: Vec<Location>,
    journal: Option<Journal>,
    run_id: RunId,
}

impl NodeWrite {
    /// Locks the node, and creates its folder if it is missing.
    pub fn open(node: &Location, run_id: RunId) -> Result<Self> {
        let ancestors = std::iter::successors(Some(node.clone()), Location::parent);
        let created_folders = ancestors
            .take_while(|folder| node.local_path().is_some() && matches!(folder.kind(), Ok(None)))
            .collect();
        node.make_folder()?;
        Ok(Self { locked: PrivateDir::of(node).lock(BRIEF_WAIT)?, created_folders, journal: None, run_id })
    }

    /// Writes the journal. An earlier unfinished write is resumed if it has the same id, or else discarded.
    pub fn begin(&mut self, journal: Journal) -> Result<()> {
        let private = &self.locked.private;
        if !private.has_only_lock()? {
            match Journal::of(&private.node)? {
                Some(earlier) if earlier.work.id == journal.work.id => self.locked.end_runs()?,
                // A torn journal doesn't say what was written, so clear the entries that this write needs.
                None if private.journal().exists()? => self.discard(Some(&journal))?,
                earlier => self.discard(earlier.as_ref())?,
            }
        }
        self.journal = Some(journal.clone());
        let (workspace, file) = (self.staging_dir().workspace, self.locked.private.journal());
        // In a bucket, the two requests run in parallel.
        let step = |&is_first: &bool| {
            if is_first { workspace.mark_folder() } else { file.write(&record_bytes(&journal), &workspace) }
        };
        workspace.each(&[true, false], step).map(drop)
    }

    /// Begins a change that stores no pixels, and so needs no journal. Fails if an interrupted write has work to keep.
    pub fn begin_edit(&self) -> Result<()> {
        let private = &self.locked.private;
        if !private.has_only_lock()? {
            if private.journal().exists()? || !private.stale_logs()?.is_empty() {
                return Err(interrupted_overwrite_error(&private.node));
            }
            self.discard(None)?;
        }
        self.staging_dir().workspace.mark_folder()
    }

    /// Ends a change from [`begin_edit`](Self::begin_edit) that has failed before its commit.
    pub fn cancel_edit(self) -> Result<()> {
        self.discard(None).and_then(|()| self.locked.release())
    }

    /// Drops all but `files`, one set for each source, from the logs of earlier runs.
    pub fn keep_only(&self, files: &[FileSet]) -> Result<()> {
        retain_records(&self.locked.private.node, files, &self.staging_dir().workspace)
    }

    pub fn update_identity(&mut self, work: WriteIdentity) -> Result<()> {
        let workspace = self.staging_dir().workspace;
        let Some(journal) = &mut self.journal else { return Ok(()) };
        journal.work = work;
        self.locked.private.journal().write(&record_bytes(journal), &workspace)
    }

    /// Releases the lock, and leaves the write unfinished.
    pub fn suspend(self) -> Result<()> {
        self.locked.release()
    }

    /// Continues a suspended write, in this process or another.
    pub fn rejoin(node: &Location, run_id: RunId, journal: Journal) -> Result<Self> {
        let staging_dir = StagingDir::new(node, run_id, journal.staged);
        staging_dir.check()?;
        let write = Self { journal: Some(journal), ..Self::open(node, run_id)? };
        staging_dir.check()?;
        Ok(write)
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
        StagingDir::new(&self.locked.private.node, self.run_id, is_staged)
    }

    /// Stages the metadata files of `nodes`, whose paths are relative to this node.
    pub fn stage(&self, nodes: &[(&str, Vec<Document>)]) -> Result<()> {
        let (staging, workspace) = (self.staging(), self.staging_dir().workspace);
        staging
            .each(nodes, |(path, documents)| write_documents(&staging.join(path), documents, &workspace))
            .map(drop)
    }

    /// Returns the folder whose contents the commit moves into the node.
    pub fn staging(&self) -> Location {
        self.locked.private.staged()
    }

    /// Waits until everything written is on disk.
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
        // Always sync the node's parent, since an earlier run may have created the node's folder.
        let created_folders = self.created_folders.iter().skip(1).chain([&private.node]);
        created_folders.filter_map(Location::parent).try_for_each(|folder| folder.sync())
    }

    pub fn commit(self, intent: &Intent) -> Result<()> {
        match intent.commit(&self.locked.private, &self.staging_dir().workspace, lock_if_plate) {
            Ok(()) => self.locked.clear_after_commit().and_then(|()| self.locked.release()),
            Err(CommitFailure::RolledBack(error)) => Err(self.fail(error)),
            Err(failure) => Err(failure.into_error()),
        }
    }

    /// Ends a failed write. Returns `error`, with a note if the write can be resumed.
    pub fn fail(self, error: Error) -> Error {
        match self.end() {
            Ok(false) => error,
            Ok(true) | Err(_) => {
                error.with_note("The finished part is kept: run it again with resume to continue")
            }
        }
    }

    /// Ends this run, and returns whether there is work to resume. If not, removes all that the write
    /// created.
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
        self.created_folders.iter().all(Location::remove_if_empty);
        Ok(is_kept)
    }
}

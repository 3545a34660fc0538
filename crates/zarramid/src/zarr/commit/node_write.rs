//! One write to one node, from taking the lock to the commit.

use rayon::prelude::*;

use super::intent::{CommitFailure, Intent};
use super::journal::{Journal, WriteIdentity, record_bytes};
use super::resume_log::{FileSet, retain_records};
use super::session::{finish_commit, has_pending_commit, lock_if_plate};
use super::staging::StagingDir;
use crate::base::{Error, Result, Workers, interrupt};
use crate::storage::{
    BRIEF_WAIT, Location, LockedDir, PrivateDir, RunId, Snapshot, WriterClaim, interrupted_overwrite_error,
    sync_tree,
};
use crate::zarr::ngff::LABELS;
use crate::zarr::node::{Document, consolidated_above, reconsolidate, write_documents};

const RESUME_NOTE: &str = "The finished part is kept: run it again with resume to continue";

/// An exclusive write of a node. Dropping it leaves the write unfinished.
pub(crate) struct NodeWrite {
    locked: LockedDir,
    created_folders: Vec<Location>,
    journal: Option<Journal>,
    run_id: RunId,
    /// The node as it was found under the lock, until the write begins.
    found: Snapshot,
    /// Whether earlier runs may have left files where this one stages its own.
    may_have_leftovers: bool,
    has_workspace: bool,
}

impl NodeWrite {
    /// Locks the node, and creates its folder if it is missing.
    pub fn open(node: &Location, run_id: RunId) -> Result<Self> {
        let ancestors = std::iter::successors(Some(node.clone()), Location::parent);
        let created_folders = ancestors
            .take_while(|folder| node.local_path().is_some() && matches!(folder.kind(), Ok(None)))
            .collect();
        node.make_folder()?;
        let (locked, found) = (PrivateDir::of(node).lock(BRIEF_WAIT)?, Snapshot::new(node));
        let mut write = Self {
            locked,
            created_folders,
            journal: None,
            run_id,
            found,
            may_have_leftovers: true,
            has_workspace: false,
        };
        match write.inspect() {
            Ok(()) => Ok(write),
            Err(error) => Err(write.fail(error)),
        }
    }

    /// Takes the snapshot. First finishes the commit of a writer that has died while this one waited for the lock.
    fn inspect(&mut self) -> Result<()> {
        WriterClaim::check_none(&self.locked.private)?;
        let node = &self.locked.private.node;
        self.found = Snapshot::with_documents(node)?;
        if has_pending_commit(&self.found.location)? {
            finish_commit(&self.locked)?;
            self.found = Snapshot::with_documents(node)?;
        }
        Ok(())
    }

    /// Returns the node, for planning. Until the write begins, reading it again and again costs no requests.
    pub fn found(&self) -> &Location {
        &self.found.location
    }

    /// Ends the snapshot, and returns whether it showed only the lock in the private folder.
    fn end_snapshot(&mut self) -> Result<bool> {
        let found = std::mem::replace(&mut self.found, Snapshot::new(&self.locked.private.node));
        PrivateDir::of(&found.location).has_only_lock()
    }

    /// Writes the journal. An earlier unfinished write is resumed if it has the same id, or else discarded.
    ///
    /// `intent` is what the commit is going to do. If that is not permitted, the write fails now.
    pub fn begin(&mut self, journal: Journal, intent: &Intent) -> Result<()> {
        self.may_have_leftovers = !self.end_snapshot()?;
        let private = &self.locked.private;
        if self.may_have_leftovers {
            match Journal::of(&private.node)? {
                Some(earlier) if earlier.work.id == journal.work.id => self.locked.end_runs()?,
                // A torn journal doesn't say what was written, so clear the entries that this write needs.
                None if private.journal().exists()? => self.discard(Some(&journal))?,
                earlier => self.discard(earlier.as_ref())?,
            }
        }
        self.journal = Some(journal.clone());
        let workspace = self.staging_dir().workspace;
        let write_journal = || self.locked.private.journal().write(&record_bytes(&journal), &workspace);
        workspace.both(|| self.create_workspace(!intent.retire.is_empty()), write_journal)?;
        self.has_workspace = true;
        Ok(())
    }

    fn create_workspace(&self, checks_transaction: bool) -> Result<()> {
        let (private, workspace) = (&self.locked.private, self.staging_dir().workspace);
        let check = || {
            if checks_transaction { private.node.transaction().check(private, &workspace) } else { Ok(()) }
        };
        workspace.both(|| workspace.mark_folder(), check).map(drop)
    }

    /// Whether no other write can take over while this one runs. On a file server, the lock may not reach it.
    pub fn is_exclusive(&self) -> bool {
        self.locked.lock.is_some() && self.locked.private.node.is_on_this_machine()
    }

    pub fn may_have_leftovers(&self) -> bool {
        self.may_have_leftovers
    }

    /// Begins a change that stores no pixels, and so needs no journal. Fails if an interrupted write has work to keep.
    pub fn begin_edit(&mut self) -> Result<()> {
        let (is_clean, private) = (self.end_snapshot()?, &self.locked.private);
        if !is_clean {
            if private.journal().exists()? || !private.stale_logs()?.is_empty() {
                return Err(interrupted_overwrite_error(&private.node));
            }
            self.discard(None)?;
        }
        self.create_workspace(true)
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
        let write = Self { journal: Some(journal), has_workspace: true, ..Self::open(node, run_id)? };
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

    /// Writes the metadata files of `nodes`, whose paths are relative to `staging`.
    pub fn stage(&self, staging: &Location, nodes: &[(&str, Vec<Document>)]) -> Result<()> {
        let workspace = self.staging_dir().workspace;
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

    /// Commits a new node in a bucket, all of whose other files are in place, by writing its own `documents`.
    ///
    /// There is no intent. If this is cut short, the journal beside the metadata tells others to clean up.
    pub fn commit_in_place(self, documents: &[Document]) -> Result<()> {
        let (PrivateDir { node, folder }, workspace) = (&self.locked.private, self.staging_dir().workspace);
        // A request that seems to have failed may still arrive, so nothing may be discarded.
        let publish =
            || write_documents(node, documents, &workspace).map_err(|error| error.with_note(RESUME_NOTE));
        let ((), (files, groups)) =
            node.both(publish, || node.both(|| folder.few_files(), || consolidated_above(node)))?;
        interrupt::finishing(|| {
            groups.iter().try_for_each(|group| reconsolidate(group, folder, lock_if_plate))
        })?;
        self.locked.clear_unordered(files).and_then(|()| self.locked.release())
    }

    /// Ends a failed write. Returns `error`, with a note if the write can be resumed.
    pub fn fail(self, error: Error) -> Error {
        match self.end() {
            Ok(false) => error,
            Ok(true) | Err(_) => error.with_note(RESUME_NOTE),
        }
    }

    /// Ends this run, and returns whether there is work to resume. If not, removes all that the write
    /// created.
    pub fn end(self) -> Result<bool> {
        // If another write has taken over, or the node was removed and written anew, its files are not ours.
        let may_be_lost = self.has_workspace && !self.locked.private.node.capabilities().global_locks;
        if may_be_lost && !self.staging_dir().workspace.is_marked()? {
            return Ok(false);
        }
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

//! Locks and logs for changing an image in place, file by file.
//!
//! A writer logs a region before it changes level 0 there, and removes its log once the lower levels are up
//! to date. So the log of a dead writer names the regions to downsample again.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::intent::{CommitFailure, Intent};
use super::journal::{Journal, load_record};
use crate::base::{Error, ErrorKind, Region, Result, Workers, if_usable};
use crate::storage::{
    BRIEF_WAIT, FileLock, LONG_WAIT, Location, LockMode, LockedDir, PrivateDir, RunId, STALE_PREFIX,
    WRITER_PREFIX, WriterClaim, back_off, busy_error, interrupted_overwrite_error, sync_folders, sync_tree,
};
use crate::zarr::array::{FileNumbers, StoredArray};
use crate::zarr::ngff::{Subtree, Version, is_image, is_plate, parent_image};
use crate::zarr::node::{Node, json_bytes, refresh_consolidated};

/// A shared or exclusive lock for changing an image in place.
pub(crate) struct WriteSession {
    /// `None` only during drop.
    locked: Option<LockedDir>,
    log: Location,
    /// `Some` for a shared session.
    writer_lock: Option<FileLock>,
    /// `Some` for an exclusive session on a file system without locks.
    claim: Option<WriterClaim>,
    /// For a label image: a shared session on its image, whose overwrite or rebuild would change the labels.
    image_session: Option<Box<WriteSession>>,
    keeps_folder: AtomicBool,
    /// The creating process. A forked child must not remove its parent's files.
    process: u32,
}

/// A lock for updating the metadata of a group that many writers share, such as a plate.
pub(crate) struct GroupLock {
    _lock: FileLock,
    pub session: WriteSession,
}

impl GroupLock {
    pub fn take(group: &Location) -> Result<Self> {
        let session = WriteSession::shared(group)?;
        Ok(Self { _lock: session.lock_metadata(&Workers::default())?, session })
    }

    /// Like [`take`](Self::take), but returns `None` on failure, as when another writer has an exclusive
    /// lock.
    fn take_if_possible(group: &Location) -> Result<Option<Self>> {
        match Self::take(group) {
            Err(error) if error.kind() == ErrorKind::Interrupted => Err(error),
            lock => Ok(lock.ok()),
        }
    }
}

/// The log of a writer that failed or was killed.
pub(crate) struct AbandonedLog {
    pub regions: Vec<Region>,
    log: Location,
    _writer_lock: FileLock,
}

impl WriteSession {
    /// Starts a session that excludes whole-image writes and mosaics. Other shared sessions may run alongside
    /// it, except in a bucket, where it waits for them.
    pub fn shared(node: &Location) -> Result<Self> {
        let private = PrivateDir::of(node);
        // Other sessions hold the exclusive lock briefly to remove the folder, so wait for those.
        let is_held_for_long =
            || [private.journal(), private.mosaic_marker()].iter().any(|file| file.exists().unwrap_or(true));
        let may_wait = |waited| waited < BRIEF_WAIT || waited < private.lock_timeout() && !is_held_for_long();
        // An open mosaic doesn't change its labels, so they need no lock on the image.
        let parent = if_usable(parent_image(node).as_ref().map(Node::read).transpose())?.flatten().flatten();
        let image = parent.filter(is_image).map(|image| image.location);
        let image_session =
            image.filter(|image| !PrivateDir::of(image).is_open_mosaic()).map(|image| Self::shared(&image));
        let image_session = image_session.transpose()?.map(Box::new);
        let mut session = Self::begin(node, LockMode::Shared, may_wait)?;
        session.image_session = image_session;
        if private.intent().is_file()? {
            return Err(busy_error(node));
        }
        session.writer_lock =
            Some(FileLock::take(writer_lock_file(&session.log))?.ok_or_else(|| busy_error(node))?);
        Ok(session)
    }

    /// Starts a session that excludes all other writers, for a mosaic.
    pub fn exclusive(node: &Location) -> Result<Self> {
        let mut session = Self::begin(node, LockMode::Exclusive, |waited| waited < BRIEF_WAIT)?;
        session.claim = session.claim_unless_locked()?;
        if session.locked().private.journal().exists()? {
            return Err(interrupted_overwrite_error(node));
        }
        session.start_afresh()?;
        Ok(session)
    }

    fn begin(node: &Location, mode: LockMode, may_wait: impl Fn(Duration) -> bool) -> Result<Self> {
        if !node.both(|| node.exists(), || finish_pending_commit(node))?.0 {
            return Err(Error::not_found(node));
        }
        let locked = PrivateDir::of(node).lock_while(mode, may_wait)?;
        let log = locked.private.folder.join(&format!("{STALE_PREFIX}{}", RunId::new()));
        Ok(Self {
            locked: Some(locked),
            log,
            writer_lock: None,
            claim: None,
            image_session: None,
            keeps_folder: AtomicBool::new(false),
            process: std::process::id(),
        })
    }

    /// Keeps the empty private folder on drop for the next session, since removing it waits for the disk.
    pub fn keep_folder(&self) {
        self.keeps_folder.store(true, Relaxed);
    }

    fn locked(&self) -> &LockedDir {
        self.locked.as_ref().expect("the lock is given up only on drop")
    }

    pub fn node(&self) -> &Location {
        &self.locked().private.node
    }

    /// Returns the folder for unfinished files.
    pub fn workspace(&self) -> &Location {
        &self.locked().private.folder
    }

    pub fn is_shared(&self) -> bool {
        self.writer_lock.is_some()
    }

    /// Whether the file system has locks, without which writers can't take turns.
    pub fn can_lock(&self) -> bool {
        self.locked().lock.is_some()
    }

    /// Without locks, keeps other live writers out for as long as the result is held. With locks, fails if such a
    /// writer is there.
    pub fn claim_unless_locked(&self) -> Result<Option<WriterClaim>> {
        match self.can_lock() {
            true => WriterClaim::check_none(&self.locked().private).map(|()| None),
            false => WriterClaim::take(&self.locked().private).map(Some),
        }
    }

    /// Waits for the exclusive lock on the part called `name`.
    pub fn lock_part(&self, name: &str, workers: &Workers) -> Result<FileLock> {
        let (file, start) = (self.workspace().join(&format!("turn-{name}")), Instant::now());
        loop {
            if let Some(lock) = FileLock::take(file.clone())? {
                return Ok(lock);
            }
            workers.check()?;
            back_off(start)?;
        }
    }

    pub fn lock_metadata(&self, workers: &Workers) -> Result<FileLock> {
        self.lock_part("metadata", workers)
    }

    /// Waits for the lock on the metadata of the node's arrays. The holder must take no further lock.
    pub fn lock_arrays(&self, workers: &Workers) -> Result<FileLock> {
        // Labels use their image's lock, since an append to the image also resizes them.
        self.image_session.as_deref().unwrap_or(self).lock_part("arrays", workers)
    }

    /// Applies `change` to the manifest of `array`, and returns whether a new manifest was stored. The caller
    /// must hold [`lock_arrays`](Self::lock_arrays).
    pub fn edit_manifest(
        &self,
        array: &StoredArray,
        change: impl FnOnce(Option<FileNumbers>) -> Result<Option<FileNumbers>>,
    ) -> Result<bool> {
        let Some((file, document)) = array.with_manifest(change)? else { return Ok(false) };
        self.replace(&file, &json_bytes(&document), false).map(|()| true)
    }

    /// Replaces a metadata file, and syncs the new bytes before the rename.
    pub fn replace(&self, file: &Location, document: &[u8], sync: bool) -> Result<()> {
        let mut new = file.create(self.workspace(), true)?;
        new.append(document)?;
        new.sync().and_then(|()| new.finish())?;
        if sync { sync_folders([file], self.node()) } else { Ok(()) }
    }

    /// Copies `subtree` into the group and renames it into place. Keeps an existing node unless `replace` is
    /// set.
    pub fn install(&self, subtree: &Subtree, version: Version, replace: bool, sync: bool) -> Result<()> {
        let (workspace, to, workers) = (self.workspace(), self.node().join(&subtree.to), &Workers::default());
        if subtree.is_shallow {
            let is_bare = Node::read_unless_emptied(&to)?.is_none_or(|group| group.attributes.is_empty());
            let documents = if is_bare { subtree.documents(version)? } else { Vec::new() };
            return documents
                .iter()
                .try_for_each(|(name, document)| self.replace(&to.join(name), &json_bytes(document), sync));
        }
        // Without an atomic rename, a node arrives file by file, with its metadata last.
        let is_cut_short = || {
            Ok(!to.capabilities().atomic_rename
                && Node::read(&subtree.from)?.is_some()
                && Node::read(&to)?.is_none())
        };
        if subtree.from.is_same(&to) || !replace && to.exists()? && !is_cut_short()? {
            return Ok(());
        }
        let (new, old) = (workspace.join("new-copy"), workspace.join("old-copy"));
        new.remove().and_then(|()| old.remove())?;
        subtree.copy(&new, version, workspace, workers)?;
        if !new.exists()? {
            return Ok(());
        }
        sync.then(|| sync_tree(&new, workers)).transpose()?;
        to.exists()?.then(|| to.rename(&old)).transpose()?;
        new.rename(&to)?;
        sync.then(|| sync_folders([&to], self.node())).transpose()?;
        old.remove()
    }

    /// Updates the consolidated metadata that includes this node.
    pub fn refresh_consolidated(&self) -> Result<()> {
        // Writers of other images in the group replace the same file. A writer with an exclusive lock on the
        // group refreshes the file itself when it is done.
        let lock_group = |group: &Location| match group.path() == self.node().path() {
            true => Ok(None),
            false => GroupLock::take_if_possible(group),
        };
        refresh_consolidated(self.node(), self.workspace(), lock_group)
    }

    /// Logs that these regions of level 0 are about to change.
    pub fn mark_stale<'a>(&self, regions: impl IntoIterator<Item = &'a Region>) -> Result<()> {
        // Start each record on a new line, so that a torn append can't corrupt the next record.
        let line = |region| format!("\n{}", serde_json::to_string(region).expect("a region is only numbers"));
        self.log.append(String::from_iter(regions.into_iter().map(line)).as_bytes())
    }

    /// Removes the log, once the lower levels of all logged regions are up to date.
    pub fn mark_fresh(&self) -> Result<()> {
        self.log.remove()
    }

    /// Returns the logs that have no living writer, including an exclusive session's own log.
    pub fn abandoned(&self) -> Result<Vec<AbandonedLog>> {
        let mut found = Vec::new();
        for log in self.locked().private.stale_logs()? {
            if self.is_shared() && log == self.log {
                continue;
            }
            let Some(lock) = FileLock::take(writer_lock_file(&log))? else { continue };
            let Some(bytes) = log.read()? else { continue };
            let lines = bytes.split(|&byte| byte == b'\n');
            let regions = lines.filter_map(|line| serde_json::from_slice(line).ok()).collect();
            found.push(AbandonedLog { regions, log, _writer_lock: lock });
        }
        Ok(found)
    }

    /// Returns the folder that an exclusive session fills for its [`commit`](Self::commit).
    pub fn staging(&self) -> Location {
        self.locked().private.staged()
    }

    /// Commits the staged files as `intent` describes, and keeps the lock.
    pub fn commit(&self, intent: &Intent) -> Result<()> {
        let private = &self.locked().private;
        if !intent.retire.is_empty() {
            private.node.transaction().check(private, self.workspace())?;
        }
        intent.commit(private, self.workspace(), lock_if_plate).map_err(CommitFailure::into_error)?;
        self.locked().clear().and_then(|()| private.mosaic_marker().append(&[]))
    }

    /// Finishes an exclusive session's interrupted commit, and removes any other staged files.
    pub fn start_afresh(&self) -> Result<()> {
        let locked = self.locked();
        finish_commit(locked).and_then(|()| locked.clear())?;
        locked.private.mosaic_marker().append(&[])
    }
}

impl Drop for WriteSession {
    /// The last session removes the private folder. Errors are ignored, since leftover files are harmless.
    fn drop(&mut self) {
        let Some(locked) = self.locked.take().filter(|_| self.process == std::process::id()) else { return };
        let (private, can_lock) = (locked.private.clone(), locked.lock.is_some());
        drop(self.writer_lock.take());
        // Without locks, the files may be those of the writer that has kept this session out.
        if !can_lock && self.claim.is_none() {
            return drop(if self.keeps_folder.load(Relaxed) { locked.unlock() } else { locked.release() });
        }
        let clean_up = |locked: LockedDir| {
            // The files may be those of a writer without locks.
            self.claim.is_none().then(|| WriterClaim::check_none(&private)).transpose()?;
            if can_lock && !private.journal().exists()? && !private.intent().exists()? {
                locked.clear()?;
            }
            private.mosaic_marker().remove_file()?;
            drop(self.claim.take());
            if self.keeps_folder.load(Relaxed) { locked.unlock() } else { locked.release() }
        };
        let _ = locked.release_shared(clean_up);
    }
}

fn writer_lock_file(log: &Location) -> Location {
    log.parent().unwrap_or_else(|| log.clone()).join(&log.name().replace(STALE_PREFIX, WRITER_PREFIX))
}

impl AbandonedLog {
    /// Removes the log, once its regions are up to date.
    pub fn mark_recovered(self) -> Result<()> {
        self.log.remove()
    }
}

/// Locks `group` if it is a plate, since writers of other wells replace the plate's metadata file too.
pub(super) fn lock_if_plate(group: &Location) -> Result<Option<GroupLock>> {
    match Node::read(group) {
        Ok(Some(node)) if is_plate(&node) => GroupLock::take_if_possible(group),
        _ => Ok(None),
    }
}

/// Whether a commit of `node` is under way.
pub(crate) fn is_committing(node: &Location) -> bool {
    let private = PrivateDir::of(node);
    private.intent().is_file().unwrap_or(false) && private.is_locked()
}

/// Finishes an interrupted commit of `node`, or waits for a running commit.
pub(crate) fn finish_pending_commit(node: &Location) -> Result<()> {
    if !has_pending_commit(node)? {
        return Ok(());
    }
    // A mosaic keeps the lock after its commit.
    let is_pending = || has_pending_commit(node).unwrap_or(true);
    match PrivateDir::of(node).lock_while(LockMode::Exclusive, |waited| waited < LONG_WAIT && is_pending()) {
        Ok(locked) => finish_commit(&locked).and_then(|()| locked.release()),
        Err(error) if matches!(error.kind(), ErrorKind::Exists | ErrorKind::NotFound) && !is_pending() => {
            Ok(())
        }
        Err(error) => Err(error),
    }
}

/// Like [`finish_pending_commit`], but doesn't wait for a writer that has only its private folder left to remove.
pub(super) fn finish_commit_for_reading(node: &Location) -> Result<()> {
    let private = PrivateDir::of(node);
    let is_needed = has_pending_commit(node)? && (private.intent().is_file()? || !private.is_locked());
    if is_needed { finish_pending_commit(node) } else { Ok(()) }
}

pub(super) fn has_pending_commit(node: &Location) -> Result<bool> {
    let (has_intent, is_published) =
        node.both(|| PrivateDir::of(node).intent().is_file(), || is_published_in_place(node))?;
    Ok(has_intent || is_published)
}

/// Whether a new node in a bucket has got its metadata, which commits it, but still has its journal.
pub(super) fn is_published_in_place(node: &Location) -> Result<bool> {
    Ok(!node.capabilities().atomic_rename
        && PrivateDir::of(node).journal().is_file()?
        && Node::read(node)?.is_some_and(|node| node.is_array || is_image(&node))
        && Journal::of(node)?.is_some_and(|journal| !journal.staged))
}

pub(super) fn finish_commit(locked: &LockedDir) -> Result<()> {
    let private @ PrivateDir { node, folder } = &locked.private;
    match load_record::<Intent>(&private.intent())? {
        Some(intent) => intent.carry_out(&*node.transaction(), private, lock_if_plate)?,
        None if is_published_in_place(node)? => refresh_consolidated(node, folder, lock_if_plate)?,
        None => return Ok(()),
    }
    locked.clear_after_commit()
}

//! Changing an image in place, file by file.
//!
//! Such a writer logs a region before it touches level 0 there, and removes its log once the lower
//! levels have followed. So a log whose writer is dead says what has to be made again.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::intent::{CommitFailure, Intent};
use super::journal::load_record;
use crate::base::{Error, ErrorKind, Region, Result, Workers};
use crate::storage::{
    BRIEF_WAIT, FileLock, LONG_WAIT, Location, LockMode, LockedDir, PrivateDir, RunId, STALE, busy_error,
    overwrite_waiting, pause, sync_folders, sync_tree,
};
use crate::zarr::array::{FileNumbers, StoredArray};
use crate::zarr::ngff::{Subtree, Version, above_labels, is_image, is_plate};
use crate::zarr::node::{Node, json_bytes, refresh_consolidated};

/// What the name of a log's lock begins with. Its writer holds that, as a sign of life.
const WRITER: &str = "writer-";

/// The right to change an image in place: along with others, or alone.
pub(crate) struct WriteSession {
    /// Present until it is dropped.
    locked: Option<LockedDir>,
    log: Location,
    /// Present if it is shared.
    life: Option<FileLock>,
    /// For a label image: a share in its image, whose overwrite or new pyramid would change it too.
    owner: Option<Box<WriteSession>>,
    keeps_folder: AtomicBool,
    /// A forked child must leave the files of its parent alone.
    process: u32,
}

/// The right to read the metadata of a group, such as a plate, that many writers share, and to replace it.
pub(crate) struct GroupLock {
    _turn: FileLock,
    pub session: WriteSession,
}

impl GroupLock {
    /// Waits for it.
    pub fn take(group: &Location) -> Result<Self> {
        let session = WriteSession::shared(group)?;
        Ok(Self { _turn: session.lock_metadata(&Workers::default())?, session })
    }

    /// The same, but `None` if it can't be had, as when a writer has the group to itself.
    pub(super) fn take_if_possible(group: &Location) -> Result<Option<Self>> {
        match Self::take(group) {
            Err(error) if error.kind() == ErrorKind::Interrupted => Err(error),
            turn => Ok(turn.ok()),
        }
    }
}

/// The log of a writer that failed or was killed.
pub(crate) struct AbandonedLog {
    pub regions: Vec<Region>,
    log: Location,
    _claim: FileLock,
}

impl WriteSession {
    /// Keeps out whole-image writes and mosaics, but not other such sessions; in a bucket it waits for those.
    pub fn shared(node: &Location) -> Result<Self> {
        let private = PrivateDir::of(node);
        // Others hold the lock alone for a moment, to remove the folder.
        let is_taken =
            || [private.journal(), private.mosaic_sign()].iter().any(|sign| sign.exists().unwrap_or(true));
        let may_wait = |waited| waited < BRIEF_WAIT || waited < private.patience() && !is_taken();
        // A mosaic that has labels leaves them alone.
        let image =
            above_labels(node).filter(|image| matches!(Node::read(image), Ok(Some(node)) if is_image(&node)));
        let owner =
            image.filter(|image| !PrivateDir::of(image).is_open_mosaic()).map(|image| Self::shared(&image));
        let owner = owner.transpose()?.map(Box::new);
        let mut session = Self::begin(node, LockMode::Shared, may_wait)?;
        session.owner = owner;
        if private.intent().exists()? {
            return Err(busy_error(node));
        }
        session.life = Some(FileLock::take(sign_of_life(&session.log))?.ok_or_else(|| busy_error(node))?);
        Ok(session)
    }

    /// Keeps out all other writers, for a mosaic.
    pub fn exclusive(node: &Location) -> Result<Self> {
        let session = Self::begin(node, LockMode::Exclusive, |waited| waited < BRIEF_WAIT)?;
        if session.locked().private.journal().exists()? {
            return Err(overwrite_waiting(node));
        }
        session.start_afresh()?;
        Ok(session)
    }

    fn begin(node: &Location, access: LockMode, may_wait: impl Fn(Duration) -> bool) -> Result<Self> {
        if !node.exists()? {
            return Err(Error::absent(node));
        }
        finish_pending_commit(node)?;
        let locked = PrivateDir::of(node).lock_while(access, may_wait)?;
        let log = locked.private.folder.join(&format!("{STALE}{}", RunId::new()));
        Ok(Self {
            locked: Some(locked),
            log,
            life: None,
            owner: None,
            keeps_folder: AtomicBool::new(false),
            process: std::process::id(),
        })
    }

    /// Leaves the private folder, empty, for a session that is soon to follow. Removing it waits for the disk.
    pub fn keep_folder(&self) {
        self.keeps_folder.store(true, Relaxed);
    }

    fn locked(&self) -> &LockedDir {
        self.locked.as_ref().expect("the lock is given up only on drop")
    }

    pub fn node(&self) -> &Location {
        &self.locked().private.node
    }

    /// Where files are until they are whole.
    pub fn workspace(&self) -> &Location {
        &self.locked().private.folder
    }

    pub fn is_shared(&self) -> bool {
        self.life.is_some()
    }

    /// Whether the file system has locks, without which writers can't take turns.
    pub fn can_lock(&self) -> bool {
        self.locked().lock.is_some()
    }

    /// Waits until no other session has the thing called `name`.
    pub fn lock_part(&self, name: &str, workers: &Workers) -> Result<FileLock> {
        let (file, start) = (self.workspace().join(&format!("turn-{name}")), Instant::now());
        loop {
            if let Some(turn) = FileLock::take(file.clone())? {
                return Ok(turn);
            }
            workers.check()?;
            pause(start)?;
        }
    }

    /// Waits for the right to read the node's metadata and replace it.
    pub fn lock_metadata(&self, workers: &Workers) -> Result<FileLock> {
        self.lock_part("metadata", workers)
    }

    /// Waits for the right to read the metadata of the node's arrays and replace it. Its holder takes no other turn.
    pub fn lock_arrays(&self, workers: &Workers) -> Result<FileLock> {
        // An append gives the labels its new length too.
        self.owner.as_deref().unwrap_or(self).lock_part("arrays", workers)
    }

    /// Stores the manifest of `array` as `change` leaves it, for the holder of the [`lock_arrays`](Self::lock_arrays).
    pub fn edit_manifest(
        &self,
        array: &StoredArray,
        change: impl FnOnce(Option<FileNumbers>) -> Result<Option<FileNumbers>>,
    ) -> Result<bool> {
        let Some((file, document)) = array.with_manifest(change)? else { return Ok(false) };
        self.replace(&file, &json_bytes(&document), false).map(|()| true)
    }

    /// Stores a metadata file, which is on disk before it takes the place of any other.
    pub fn replace(&self, file: &Location, document: &[u8], sync: bool) -> Result<()> {
        let mut new = file.create(self.workspace(), true)?;
        new.append(document)?;
        new.sync().and_then(|()| new.finish())?;
        if sync { sync_folders([file], self.node()) } else { Ok(()) }
    }

    /// Copies `subtree` into the group, where it appears whole. What is there stays, unless `replace` is set.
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

    /// Brings up to date the copies of its metadata that groups hold.
    pub fn refresh_consolidated(&self) -> Result<()> {
        // Writers of other images in such a group replace the same file. One that has the group to
        // itself refreshes it when it is done.
        let take_turn = |group: &Location| match group.path() == self.node().path() {
            true => Ok(None),
            false => GroupLock::take_if_possible(group),
        };
        refresh_consolidated(self.node(), self.workspace(), take_turn)
    }

    /// Logs that these regions of level 0 are about to change.
    pub fn mark_stale<'a>(&self, regions: impl IntoIterator<Item = &'a Region>) -> Result<()> {
        // Each begins a line, so that what a failed append has left spoils no other.
        let line = |region| format!("\n{}", serde_json::to_string(region).expect("a region is only numbers"));
        self.log.append(String::from_iter(regions.into_iter().map(line)).as_bytes())
    }

    /// Says that the lower levels have followed all that it has marked.
    pub fn mark_fresh(&self) -> Result<()> {
        self.log.remove()
    }

    /// The logs that no living writer will see to. An exclusive session's own is among them.
    pub fn abandoned(&self) -> Result<Vec<AbandonedLog>> {
        let mut found = Vec::new();
        for log in self.locked().private.stale_logs()? {
            if self.is_shared() && log == self.log {
                continue;
            }
            let Some(claim) = FileLock::take(sign_of_life(&log))? else { continue };
            let Some(bytes) = log.read()? else { continue };
            let lines = bytes.split(|&byte| byte == b'\n');
            let regions = lines.filter_map(|line| serde_json::from_slice(line).ok()).collect();
            found.push(AbandonedLog { regions, log, _claim: claim });
        }
        Ok(found)
    }

    /// The folder that an exclusive session fills for its [`commit`](Self::commit).
    pub fn staging(&self) -> Location {
        self.locked().private.staged()
    }

    /// Swaps what is staged for what `intent` retires, and keeps the lock.
    pub fn commit(&self, intent: &Intent) -> Result<()> {
        let private = &self.locked().private;
        intent.commit(private, self.workspace(), lock_if_plate).map_err(CommitFailure::into_error)?;
        self.locked().clear().and_then(|()| private.mosaic_sign().append(&[]))
    }

    /// Finishes an exclusive session's commit that was cut short, and removes what it had begun to stage.
    pub fn start_afresh(&self) -> Result<()> {
        let locked = self.locked();
        finish_commit(locked).and_then(|()| locked.clear())?;
        locked.private.mosaic_sign().append(&[])
    }
}

impl Drop for WriteSession {
    /// The last to leave removes the private folder. What it fails to remove is litter.
    fn drop(&mut self) {
        let Some(locked) = self.locked.take().filter(|_| self.process == std::process::id()) else { return };
        let (private, can_lock) = (locked.private.clone(), locked.lock.is_some());
        drop(self.life.take());
        let tidy = |locked: LockedDir| {
            if can_lock && !private.journal().exists()? && !private.intent().exists()? {
                locked.clear()?;
            }
            private.mosaic_sign().remove().and_then(|()| {
                if self.keeps_folder.load(Relaxed) { locked.unlock() } else { locked.release() }
            })
        };
        let _ = locked.leave(tidy);
    }
}

fn sign_of_life(log: &Location) -> Location {
    log.parent().unwrap_or_else(|| log.clone()).join(&log.name().replace(STALE, WRITER))
}

impl AbandonedLog {
    /// Says that its regions have been seen to.
    pub fn settle(self) -> Result<()> {
        self.log.remove()
    }
}

/// Writers of other wells replace the file that has both a plate's list and its consolidated metadata.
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
    intent.carry_out(&locked.private, lock_if_plate).and_then(|()| locked.conclude())
}

//! What is done in another way where each request takes long, and there are no folders.

use std::sync::Arc;

use super::file::NewFile;
use super::location::Location;
use super::remote::{FOLDER_SIGN, Remote, UploadQueue};
use super::store::{EntryKind, FileStamp, LockAttempt, LockMode};
use crate::base::{ErrorKind, Result, default_threads, parallel_map};

/// How many threads it takes to keep a line busy, if each waits for one answer at a time.
const WAITING_THREADS: usize = 32;

impl Location {
    fn remote(&self) -> Option<&Remote> {
        self.store.remote()
    }

    /// Whether it is in a bucket or on a web server.
    pub fn is_remote(&self) -> bool {
        self.remote().is_some()
    }

    /// False on a web server, where only what metadata names can be found.
    pub fn can_list(&self) -> bool {
        self.remote().is_none_or(|remote| !remote.is_web())
    }

    /// How many threads read from here at full speed.
    pub fn reading_threads(&self) -> usize {
        default_threads().max(if self.is_remote() { WAITING_THREADS } else { 1 })
    }

    /// The results of `step` for all `items`, which make requests to this store: many at once, if that pays.
    pub fn each<I: Sync, T: Send>(
        &self,
        items: &[I],
        step: impl Fn(&I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        match self.is_remote() {
            true => parallel_map(WAITING_THREADS, items, step),
            false => items.iter().map(step).collect(),
        }
    }

    /// Its stamp, or in a bucket the one that it had up to a second ago.
    pub fn recent_stamp(&self) -> Result<Option<FileStamp>> {
        let Some(remote) = self.remote() else { return self.stamp() };
        remote.recent_stamp(&self.path).map_err(self.failed("look at it"))
    }

    /// What a look at something here found, or `None` if that is unusable. A failure of the storage says
    /// nothing about what it holds, and stays an error.
    pub fn if_usable<T>(&self, found: Result<T>) -> Result<Option<T>> {
        match found {
            Err(error) if error.kind() == ErrorKind::Io => Err(error),
            found => Ok(found.ok()),
        }
    }

    /// Whether someone has this file locked.
    pub fn is_locked(&self) -> bool {
        match self.remote() {
            Some(remote) => remote.is_locked(&self.path).unwrap_or(false),
            None => {
                self.exists().unwrap_or(false)
                    && matches!(self.lock(LockMode::Exclusive), Ok(LockAttempt::Busy))
            }
        }
    }

    /// Makes a folder that [`is_marked`](Self::is_marked) even while it is empty.
    pub fn mark_folder(&self) -> Result<()> {
        if self.is_remote() { self.join(FOLDER_SIGN).write(&[], self) } else { self.make_folder() }
    }

    pub fn is_marked(&self) -> Result<bool> {
        if self.is_remote() { self.join(FOLDER_SIGN).is_file() } else { self.exists() }
    }

    /// Whether the first to ever call this for the file gave these `bytes`. All give the same number.
    pub fn claim(&self, bytes: &[u8]) -> Result<bool> {
        let first = match self.remote() {
            Some(remote) => remote.write_once(&self.path, bytes).map_err(self.failed("write it"))?,
            None => self.append(bytes).and_then(|()| self.read())?.unwrap_or_default(),
        };
        Ok(first.starts_with(bytes))
    }

    /// As [`create`](Self::create), in a marked `workspace`. An upload is finished only once `uploads` says so.
    pub fn create_through(
        &self,
        uploads: &Arc<UploadQueue>,
        workspace: &Self,
        write_back: bool,
    ) -> Result<NewFile> {
        let Some(remote) = self.remote() else { return self.create(workspace, write_back) };
        uploads.check()?;
        let file =
            remote.create_through(uploads, &self.path, &workspace.path).map_err(self.failed("write it"))?;
        Ok(NewFile { file, location: self.clone() })
    }

    /// Adds to the one log of `uploads`. In a bucket that is several files, whose names begin with this one's.
    pub fn append_through(&self, uploads: &Arc<UploadQueue>, bytes: &[u8]) -> Result<()> {
        let Some(remote) = self.remote() else { return self.append(bytes) };
        remote.append_through(uploads, &self.path, bytes).map_err(self.failed("write it"))
    }

    pub fn remove_through(&self, uploads: &Arc<UploadQueue>) -> Result<()> {
        let Some(remote) = self.remote() else { return self.remove() };
        remote.remove_through(uploads, &self.path).map_err(self.failed("remove it"))
    }

    /// Shows `visit` each file at any depth in this folder, by its path there, for as long as that returns true.
    /// `None` where folders are real, and are gone through one by one.
    pub fn walk(&self, mut visit: impl FnMut(String, FileStamp) -> bool) -> Option<Result<()>> {
        Some(self.remote()?.walk(&self.path, &mut visit).map_err(self.failed("list it")))
    }

    /// Removes what is in this folder, but for the entries whose names are `kept`.
    pub fn remove_all_but(&self, is_kept: impl Fn(&str) -> bool) -> Result<()> {
        if !self.is_remote() {
            return self
                .list()?
                .iter()
                .filter(|name| !is_kept(name))
                .try_for_each(|name| self.join(name).remove());
        }
        self.remove_files(|path| !is_kept(path.split('/').next().unwrap_or(path)))
    }

    /// Has a bucket remove those files in this folder whose paths `is_meant`.
    pub fn remove_files(&self, is_meant: impl Fn(&str) -> bool) -> Result<()> {
        let remote = self.remote().expect("folders on a disk are removed whole");
        remote.remove_below(&self.path, &is_meant).map_err(self.failed("clear it"))
    }

    /// Has a bucket copy those files in this folder whose paths `is_meant`, and returns the paths of the others.
    pub fn copy_files(&self, to: &Self, is_meant: impl Fn(&str) -> bool) -> Result<Vec<String>> {
        let remote = self.remote().expect("only buckets commit by copying");
        remote.copy_below(&self.path, &to.path, &is_meant).map_err(to.failed("copy into it"))
    }

    /// Those of `names` in this folder that are of this `kind`, or can't be looked at.
    pub fn only(&self, kind: EntryKind, names: Vec<String>) -> Vec<String> {
        let kinds = self.each(&names, |name| Ok(self.join(name).kind().ok().flatten())).unwrap_or_default();
        names
            .into_iter()
            .zip(kinds)
            .filter(|(_, own)| own.unwrap_or(EntryKind::File) == kind)
            .map(|(name, _)| name)
            .collect()
    }
}

//! A path in a store.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use super::address::{Address, one_line};
use super::local::{from_text, to_text};
use super::store::{Capabilities, ReadStore};
use super::zip::has_zip_extension;
use crate::base::{Error, Result, parallel_join, parallel_map, refuse};

/// An absolute path in a store. The errors of its methods name the path.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Address", into = "Address")]
pub(crate) struct Location {
    pub(super) store: Arc<dyn ReadStore>,
    /// In a remote store, the URL.
    pub(super) path: PathBuf,
}

impl Location {
    /// Resolves `address`. The result is absolute, so a later change of working directory has no effect.
    pub fn new(address: impl Into<Address>) -> Result<Self> {
        let location = Self::try_from(address.into())?;
        location.store.check(&location.path).map_err(|error| error.at(&location))?;
        Ok(location)
    }

    /// Like [`new`](Self::new), but fails if the store is read-only.
    pub fn to_write(address: impl Into<Address>) -> Result<Self> {
        let location = Self::new(address)?;
        if !location.can_list() {
            refuse!(
                location,
                "zarramid can only read from a web server. Write to a folder, or to s3://, gs:// or az://"
            );
        }
        if location.store.as_write().is_none() || location.is_zip_path() {
            refuse!(
                location,
                "a zip file such as .ozx is not written to directly. Write a folder, then pack it with \
                 zarramid.pack or `zarramid convert FOLDER FILE.ozx`"
            );
        }
        Ok(location)
    }

    pub fn capabilities(&self) -> Capabilities {
        self.store.capabilities()
    }

    /// Whether each request takes so long that several should be in flight.
    pub fn is_remote(&self) -> bool {
        self.capabilities().concurrency > 1
    }

    /// Whether the path has a zip extension and is not a folder on disk.
    pub fn is_zip_path(&self) -> bool {
        has_zip_extension(&self.path) && !self.path.is_dir()
    }

    pub fn in_store(&self, store: Arc<dyn ReadStore>) -> Self {
        Self { store, path: self.path.clone() }
    }

    pub fn store(&self) -> Arc<dyn ReadStore> {
        self.store.clone()
    }

    pub fn at(&self, path: PathBuf) -> Self {
        Self { store: self.store.clone(), path }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns the path if the store is a local file system.
    pub fn local_path(&self) -> Option<&Path> {
        self.store.as_file_system().map(|_| self.path())
    }

    /// Whether both locations are the same file or folder, possibly through links.
    pub fn is_same(&self, other: &Self) -> bool {
        self == other
            || self.path.is_absolute() && same_file::is_same_file(&self.path, &other.path).unwrap_or(false)
    }

    /// Returns the last part of the path, as [`list`](Self::list) spells it and [`join`](Self::join) takes it.
    pub fn name(&self) -> String {
        to_text(self.path.file_name().unwrap_or_default())
    }

    /// Returns the names that lead from the folder `top` to this path, which must be in it.
    pub fn names_below(&self, top: &Self) -> Vec<String> {
        self.path.iter().skip(top.path.iter().count()).map(to_text).collect()
    }

    /// Returns the path beside this one that has `name`, even if this is a zip file.
    pub fn sibling(&self, name: &str) -> Result<Self> {
        Self::new(self.path.with_file_name(from_text(name)))
    }

    /// Joins a trusted relative path. An empty path gives this location.
    pub fn join(&self, relative: &str) -> Self {
        if relative.is_empty() { self.clone() } else { self.at(self.store.join(&self.path, relative)) }
    }

    /// Joins an untrusted path, such as one read from metadata. Fails if it leads outside this folder.
    pub fn descend(&self, relative: &str) -> Result<Self> {
        let mut parts = Path::new(relative).components().filter(|part| *part != Component::CurDir).peekable();
        if parts.peek().is_none() || !parts.all(|part| matches!(part, Component::Normal(_))) {
            let problem = format!(
                "its metadata names the path {relative:?}, which is not inside it. Correct that path"
            );
            return Err(Error::format(self, problem));
        }
        Ok(self.join(relative))
    }

    pub fn parent(&self) -> Option<Self> {
        Some(self.at(self.store.parent(&self.path)?.into()))
    }

    /// Returns the ancestor folders, innermost first, up to and including `top`.
    pub fn folders_within(&self, top: &Self) -> impl Iterator<Item = Self> {
        std::iter::successors(self.parent(), Self::parent)
            .take_while(|folder| folder.path.starts_with(&top.path))
    }

    /// Maps `step` over `items`, with as many calls in parallel as suits this store.
    pub fn each<I: Sync, T: Send>(
        &self,
        items: &[I],
        step: impl Fn(&I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        match self.capabilities().concurrency {
            1 => items.iter().map(step).collect(),
            threads => parallel_map(threads, items, step),
        }
    }

    /// Runs two independent steps, at the same time if that suits this store. `first` runs on this thread.
    pub fn both<A, B: Send>(
        &self,
        first: impl FnOnce() -> Result<A>,
        second: impl Fn() -> Result<B> + Sync,
    ) -> Result<(A, B)> {
        if !self.is_remote() {
            return Ok((first()?, second()?));
        }
        let (first, second) = parallel_join(first, second);
        Ok((first?, second?))
    }

    /// Returns a function that adds this path and `action` to an I/O error.
    pub(super) fn failed(&self, action: &'static str) -> impl FnOnce(io::Error) -> Error {
        move |cause| Error::io(self, action, cause)
    }
}

impl From<&Location> for Address {
    fn from(location: &Location) -> Self {
        Self::of(&*location.store, location.path.clone())
    }
}

impl From<Location> for Address {
    fn from(location: Location) -> Self {
        Self::from(&location)
    }
}

/// Doesn't look up credentials, since the process that unpickles a location may never use it.
impl TryFrom<Address> for Location {
    type Error = Error;

    fn try_from(address: Address) -> Result<Self> {
        address.locate().map(|(store, path)| Self { store, path })
    }
}

impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path && self.store.options().has_same_server(&other.store.options())
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        one_line(&self.path).fmt(f)
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::types::{LockAttempt, LockMode};

    #[test]
    fn a_file_appears_only_when_finished() {
        let folder = tempfile::tempdir().unwrap();
        let root = Location::new(folder.path()).unwrap();
        let target = root.join("a/b");
        let mut file = target.create(&root, true).unwrap();
        file.append(b"half").unwrap();
        assert!(!target.exists().unwrap());
        drop(file);
        assert!(root.list().unwrap().is_empty());
        target.write(b"whole", &root).unwrap();
        assert_eq!(target.open().unwrap().unwrap().len(), 5);
    }

    #[test]
    fn a_lock_excludes_others_until_it_is_dropped() {
        let folder = tempfile::tempdir().unwrap();
        let file = Location::new(folder.path()).unwrap().join("lock");
        let lock = |mode| file.lock(mode).unwrap();
        let first = lock(LockMode::Exclusive);
        assert!(matches!((&first, lock(LockMode::Shared)), (LockAttempt::Held(_), LockAttempt::Busy)));
        drop(first);
        let all = [LockMode::Shared, LockMode::Shared, LockMode::Exclusive].map(lock);
        assert!(matches!(all, [LockAttempt::Held(_), LockAttempt::Held(_), LockAttempt::Busy]));
    }

    #[test]
    fn paths_from_files_stay_inside() {
        let root = Location::new(Path::new("image.zarr/")).unwrap();
        assert!(root.descend("scale0/image").is_ok());
        for outside in ["../other", "/etc", "", ".", "a/../.."] {
            assert!(root.descend(outside).is_err(), "{outside}");
        }
    }
}

//! A path in a store.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::{ffi::OsString, fmt, io, sync::Arc};

use serde::{Deserialize, Serialize};

use super::archive::{self, Archive};
use super::{Access, Kind, Locking, Readable, Stamp, Store, Writable, local::Local};
use crate::error::{Error, Result, refuse};

/// An absolute path in a store. Its methods are those of [`Store`], with errors that name the path.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "OsString", into = "OsString")]
pub(crate) struct Location {
    store: Arc<dyn Store>,
    path: PathBuf,
}

impl Location {
    /// The place that a user means by `path`, whatever the working directory becomes.
    pub fn new(path: &Path) -> Result<Self> {
        let path = match path.to_str().and_then(|text| text.split_once("://")) {
            Some(("file", rest)) => Path::new(rest),
            // One letter is a Windows drive.
            Some((scheme, _)) if scheme.len() > 1 && scheme.chars().all(|c| c.is_ascii_alphanumeric()) => {
                refuse!(
                    "{}: {scheme}:// addresses are not supported. Give a local or mounted path",
                    path.display()
                )
            }
            _ => path,
        };
        if path.as_os_str().is_empty() {
            refuse!("the path is empty. Give the name of a file or folder");
        }
        // Only a shell would expand it, and nobody means a folder of that name.
        let at_home =
            path.strip_prefix("~").ok().zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
        let absolute = std::path::absolute(at_home.as_deref().unwrap_or(path))
            .map_err(|cause| Error::io(path.display(), "resolve it", cause))?;
        Ok(absolute.components().collect::<PathBuf>().into_os_string().into())
    }

    /// The same for a place whose contents are to be made or changed.
    pub fn to_write(path: &Path) -> Result<Self> {
        let location = Self::new(path)?;
        if location.is_archived() || location.names_an_archive() {
            refuse!(
                "{location}: a zip file such as .ozx is not written to. Write a folder, and pack that with \
                 zarramid.pack or `zarramid convert FOLDER FILE.ozx`"
            );
        }
        Ok(location)
    }

    /// Whether it is a zip file, or lies in one.
    pub fn is_archived(&self) -> bool {
        self.store.is_archive()
    }

    /// Whether it has the name of a zip file, and is not a real folder.
    pub fn names_an_archive(&self) -> bool {
        archive::has_extension(&self.path) && !self.path.is_dir()
    }

    /// The same path in another store.
    pub fn in_store(&self, store: Arc<dyn Store>) -> Self {
        Self { store, path: self.path.clone() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the two are one file or folder, by whatever links.
    pub fn is_same(&self, other: &Self) -> bool {
        self.path == other.path || same_file::is_same_file(&self.path, &other.path).unwrap_or(false)
    }

    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// What lies at `relative`, a path of our own making; the empty one is this location.
    pub fn join(&self, relative: &str) -> Self {
        let path = if relative.is_empty() { self.path.clone() } else { self.path.join(relative) };
        Self { store: self.store.clone(), path }
    }

    /// What lies at `relative`, a path found in a file, which may not lead outside this folder.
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
        Some(Self { store: self.store.clone(), path: self.path.parent()?.into() })
    }

    fn failed(&self, action: &'static str) -> impl FnOnce(io::Error) -> Error {
        move |cause| Error::io(self, action, cause)
    }

    pub fn kind(&self) -> Result<Option<Kind>> {
        self.store.kind(&self.path).map_err(self.failed("look at it"))
    }

    pub fn exists(&self) -> Result<bool> {
        Ok(self.kind()?.is_some())
    }

    pub fn stamp(&self) -> Result<Option<Stamp>> {
        self.store.stamp(&self.path).map_err(self.failed("look at it"))
    }

    pub fn identity(&self) -> Result<Option<u64>> {
        self.store.identity(&self.path).map_err(self.failed("look at it"))
    }

    /// The names in this folder, sorted.
    pub fn list(&self) -> Result<Vec<String>> {
        let mut names = self.store.list(&self.path).map_err(self.failed("list it"))?;
        names.sort_unstable();
        Ok(names)
    }

    pub fn open(&self) -> Result<Option<OpenFile>> {
        let file = self.store.open(&self.path).map_err(self.failed("open it"))?;
        Ok(file.map(|file| OpenFile { file, location: self.clone() }))
    }

    /// All the bytes of a small file.
    pub fn read(&self) -> Result<Option<Vec<u8>>> {
        let Some(file) = self.open()? else { return Ok(None) };
        let mut bytes = vec![0; file.len() as usize];
        file.read_at(0, &mut bytes)?;
        Ok(Some(bytes))
    }

    pub fn append(&self, bytes: &[u8]) -> Result<()> {
        self.store.append(&self.path, bytes).map_err(self.failed("write it"))
    }

    pub fn amend(&self, old: &[u8], offset: usize, byte: u8) -> Result<bool> {
        self.store.amend(&self.path, old, offset, byte).map_err(self.failed("write it"))
    }

    pub fn create(&self, workspace: &Self, write_back: bool) -> Result<NewFile> {
        let file =
            self.store.create(&self.path, &workspace.path, write_back).map_err(self.failed("write it"))?;
        Ok(NewFile { file, location: self.clone() })
    }

    /// Writes a whole file, which appears in one step.
    pub fn write(&self, bytes: &[u8], workspace: &Self) -> Result<()> {
        let mut file = self.create(workspace, false)?;
        file.append(bytes)?;
        file.finish()
    }

    pub fn make_folder(&self) -> Result<()> {
        self.store.make_folder(&self.path).map_err(self.failed("create it"))
    }

    pub fn rename(&self, to: &Self) -> Result<()> {
        self.store.rename(&self.path, &to.path).map_err(self.failed("move it"))
    }

    pub fn link(&self, to: &Self) -> Result<()> {
        self.store.link(&self.path, &to.path).map_err(self.failed("link it"))
    }

    pub fn remove(&self) -> Result<()> {
        self.store.remove(&self.path).map_err(self.failed("remove it"))
    }

    pub fn remove_if_empty(&self) -> bool {
        self.store.remove_if_empty(&self.path)
    }

    pub fn sync(&self) -> Result<()> {
        self.store.sync(&self.path).map_err(self.failed("flush it to disk"))
    }

    pub fn lock(&self, access: Access) -> Result<Locking> {
        self.store.lock(&self.path, access).map_err(self.failed("lock it"))
    }

    /// The folders that it lies in, innermost first, up to and with `top`.
    pub fn folders_within(&self, top: &Self) -> impl Iterator<Item = Self> {
        std::iter::successors(self.parent(), Self::parent)
            .take_while(|folder| folder.path.starts_with(&top.path))
    }
}

/// Waits until the names of `files` are on disk, and those of their folders within `top`.
pub(crate) fn sync_folders<'a>(files: impl IntoIterator<Item = &'a Location>, top: &Location) -> Result<()> {
    let folders = files.into_iter().flat_map(|file| file.folders_within(top));
    let mut distinct = BTreeMap::new();
    distinct.extend(folders.map(|folder| (folder.path.clone(), folder)));
    // One that is gone was left empty.
    distinct.values().try_for_each(|folder| {
        folder.sync().or_else(|error| if folder.exists()? { Err(error) } else { Ok(()) })
    })
}

impl From<OsString> for Location {
    fn from(absolute: OsString) -> Self {
        let path = PathBuf::from(absolute);
        Self { store: Archive::around(&path).map_or(Arc::new(Local) as _, |archive| archive as _), path }
    }
}

impl From<Location> for OsString {
    fn from(location: Location) -> Self {
        location.path.into()
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A line break in a name would pass for the end of a message.
        self.path.to_string_lossy().replace('\n', "\\n").fmt(f)
    }
}

/// A file that is open for reading.
pub(crate) struct OpenFile {
    file: Box<dyn Readable>,
    pub location: Location,
}

impl OpenFile {
    pub fn len(&self) -> u64 {
        self.file.len()
    }

    pub fn read_at(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        self.file.read_at(offset, bytes).map_err(self.location.failed("read it"))
    }
}

/// A file that appears once it is finished.
pub(crate) struct NewFile {
    file: Box<dyn Writable>,
    pub location: Location,
}

impl NewFile {
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.append(bytes).map_err(self.location.failed("write it"))
    }

    pub fn sync(&mut self) -> Result<()> {
        self.file.sync().map_err(self.location.failed("flush it to disk"))
    }

    pub fn finish(self) -> Result<()> {
        self.file.finish().map_err(self.location.failed("write it"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
        let lock = |access| file.lock(access).unwrap();
        let first = lock(Access::Exclusive);
        assert!(matches!((&first, lock(Access::Shared)), (Locking::Held(_), Locking::Busy)));
        drop(first);
        let all = [Access::Shared, Access::Shared, Access::Exclusive].map(lock);
        assert!(matches!(all, [Locking::Held(_), Locking::Held(_), Locking::Busy]));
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

//! A path in a store.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use super::address::Address;
use super::file::{NewFile, OpenFile};
use super::remote::Remote;
use super::store::{EntryKind, FileStamp, LockAttempt, LockMode, ReadHint, Store};
use super::zip::archive;
use crate::base::{Error, ErrorKind, Result, refuse};

/// Whoever gives a destination one of these endings expects a file of that format.
const FILE_ENDINGS: [&str; 45] = [
    "avi", "bmp", "btf", "csv", "czi", "dcm", "dv", "gif", "gz", "h5", "hdf", "hdf5", "ims", "jp2", "jpeg",
    "jpg", "json", "lif", "lsm", "mat", "mp4", "mrc", "n5", "nc", "nd2", "ndpi", "nii", "npy", "npz", "nrrd",
    "oib", "oif", "oir", "parquet", "png", "qptiff", "scn", "stk", "svs", "tar", "tf2", "tf8", "tif", "tiff",
    "vsi",
];

/// An absolute path in a store. Its methods are those of [`Store`], with errors that name the path.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Address", into = "Address")]
pub(crate) struct Location {
    pub(super) store: Arc<dyn Store>,
    /// In a remote store, the URL.
    pub(super) path: PathBuf,
}

impl Location {
    /// The place that a user means by `address`, whatever the working directory becomes.
    pub fn new(address: impl Into<Address>) -> Result<Self> {
        let location = Self::try_from(address.into())?;
        if let Some(Err(problem)) = location.store.remote().map(Remote::completed) {
            refuse!("{location}: {problem}");
        }
        if location.is_remote()
            && location.path.ancestors().any(|path| path.extension().is_some_and(|it| it == "ozx"))
        {
            refuse!(
                "{location}: .ozx is neither read nor written in a bucket or on the web. Use it on a disk"
            );
        }
        Ok(location)
    }

    /// The same for a place whose contents are to be made or changed.
    pub fn to_write(address: impl Into<Address>) -> Result<Self> {
        let location = Self::to_write_file(address)?;
        let name = location.name().to_ascii_lowercase();
        let ending =
            name.rsplit_once('.').map(|(_, ending)| ending).filter(|ending| FILE_ENDINGS.contains(ending));
        // A folder that has such a name already can still be added to, and a file is refused as one.
        if let Some(ending) = ending
            && location.kind()?.is_none()
        {
            refuse!(
                "{location}: .{ending} files are not written, only Zarr folders. Give a name such as image.ome.zarr"
            );
        }
        Ok(location)
    }

    /// The same for a single file, of any ending.
    pub fn to_write_file(address: impl Into<Address>) -> Result<Self> {
        let location = Self::new(address)?;
        if !location.can_list() {
            refuse!("{location}: a web server is only read. Write to a folder, or to s3://, gs:// or az://");
        }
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

    /// Another absolute path in the same store.
    pub fn at(&self, path: PathBuf) -> Self {
        Self { store: self.store.clone(), path }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the two are one file or folder, by whatever links.
    pub fn is_same(&self, other: &Self) -> bool {
        self == other
            || !self.is_remote() && same_file::is_same_file(&self.path, &other.path).unwrap_or(false)
    }

    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// What lies at `relative`, a path of our own making; the empty one is this location.
    pub fn join(&self, relative: &str) -> Self {
        let path = match self.store.remote() {
            _ if relative.is_empty() => self.path.clone(),
            Some(remote) => remote.join(&self.path, relative).into(),
            None => self.path.join(relative),
        };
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
        let is_root = self.store.remote().is_some_and(|remote| remote.is_root(&self.path));
        Some(Self { store: self.store.clone(), path: self.path.parent().filter(|_| !is_root)?.into() })
    }

    pub(super) fn failed(&self, action: &'static str) -> impl FnOnce(io::Error) -> Error {
        move |cause| Error::io(self, action, cause)
    }

    pub fn kind(&self) -> Result<Option<EntryKind>> {
        self.store.kind(&self.path).map_err(self.failed("look at it"))
    }

    pub fn exists(&self) -> Result<bool> {
        Ok(self.kind()?.is_some())
    }

    pub fn is_file(&self) -> Result<bool> {
        Ok(if self.is_remote() { self.stamp()?.is_some() } else { self.kind()? == Some(EntryKind::File) })
    }

    pub fn stamp(&self) -> Result<Option<FileStamp>> {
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
        self.open_for(ReadHint::Whole)
    }

    pub fn open_for(&self, reading: ReadHint) -> Result<Option<OpenFile>> {
        let file = self.store.open(&self.path, reading).map_err(self.failed("open it"))?;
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

    /// The same. With `sync`, its bytes are on disk before it appears, and its name when this returns.
    pub fn write_durably(&self, bytes: &[u8], workspace: &Self, sync: bool) -> Result<()> {
        let mut file = self.create(workspace, sync)?;
        file.append(bytes)?;
        sync.then(|| file.sync()).transpose()?;
        file.finish()?;
        self.parent().filter(|_| sync).map_or(Ok(()), |folder| folder.sync())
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

    pub fn sync_if_there(&self) -> Result<()> {
        match self.sync() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }

    /// Makes this machine ask the server again about each folder from `top` down to this file.
    pub fn revalidate(&self, top: &Self) {
        let folders = Vec::from_iter(self.folders_within(top));
        folders.iter().rev().for_each(|folder| self.store.revalidate(&folder.path));
    }

    pub fn touch(&self) {
        self.store.touch(&self.path);
    }

    pub fn lock(&self, access: LockMode) -> Result<LockAttempt> {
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
    distinct.values().try_for_each(Location::sync_if_there)
}

impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        let remotes = self.store.remote().zip(other.store.remote());
        self.path == other.path && remotes.is_none_or(|(own, other)| own.has_server_of(other))
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(f)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A line break in a name would pass for the end of a message.
        self.path.to_string_lossy().replace('\n', "\\n").fmt(f)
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

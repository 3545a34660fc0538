//! A local store for tests, which fails chosen operations.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::store::Local;
use crate::storage::store::{Capabilities, FileSystem, ListStore, ReadStore, WriteStore};
use crate::storage::types::{EntryKind, FileStamp, LockAttempt, LockMode, ReadHint, Readable, Writable};

#[derive(Clone)]
pub(crate) struct Faulty {
    /// The indices of the operations that fail.
    failing: Range<usize>,
    count: Arc<AtomicUsize>,
    has_links: bool,
}

impl Faulty {
    /// Returns the operations that a test should fail in turn: all, unless an emulator would take hours for that.
    pub fn steps() -> impl Iterator<Item = usize> {
        (0..).step_by(std::env::var("ZARRAMID_FAILURE_STRIDE").map_or(1, |stride| stride.parse().unwrap()))
    }
    pub fn new(failing: Range<usize>) -> Self {
        Self { failing, count: Arc::default(), has_links: true }
    }

    /// Disables hard links, as on exFAT.
    pub fn without_links(self) -> Self {
        Self { has_links: false, ..self }
    }

    pub fn count(&self) -> usize {
        self.count.load(Relaxed)
    }

    fn step(&self) -> io::Result<Local> {
        let fails = self.failing.contains(&self.count.fetch_add(1, Relaxed));
        if fails { Err(io::Error::other("injected")) } else { Ok(Local) }
    }
}

impl Readable for (Faulty, Box<dyn Readable>) {
    fn len(&self) -> u64 {
        self.1.len()
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.0.step().and_then(|_| self.1.read_at(offset, bytes))
    }
}

impl Writable for (Faulty, Box<dyn Writable>, PathBuf) {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.step().and_then(|_| self.1.append(bytes))
    }

    fn sync(&mut self) -> io::Result<()> {
        self.0.step().map(drop)
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        // A failing rename may have made the folder.
        let folder = self.2.parent().expect("a file is in a folder");
        self.0.step().or_else(|error| Local.make_folder(folder).and(Err(error))).and_then(|_| self.1.finish())
    }
}

impl ReadStore for Faulty {
    fn capabilities(&self) -> Capabilities {
        Local.capabilities()
    }

    fn as_list(&self) -> Option<&dyn ListStore> {
        Some(self)
    }

    fn as_write(&self) -> Option<&dyn WriteStore> {
        Some(self)
    }

    fn as_file_system(&self) -> Option<&dyn FileSystem> {
        Some(self)
    }

    fn kind(&self, path: &Path) -> io::Result<Option<EntryKind>> {
        self.step()?.kind(path)
    }

    fn stamp(&self, path: &Path) -> io::Result<Option<FileStamp>> {
        self.step()?.stamp(path)
    }

    fn open(&self, path: &Path, hint: ReadHint) -> io::Result<Option<Box<dyn Readable>>> {
        Ok(self.step()?.open(path, hint)?.map(|file| Box::new((self.clone(), file)) as _))
    }
}

impl ListStore for Faulty {
    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        self.step()?.list(path)
    }
}

impl WriteStore for Faulty {
    fn create(&self, path: &Path, workspace: &Path, _write_back: bool) -> io::Result<Box<dyn Writable>> {
        Ok(Box::new((self.clone(), self.step()?.create(path, workspace, false)?, path.to_owned())))
    }

    fn append(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        // A failing append may have written a part.
        self.step()
            .or_else(|error| Local.append(path, &bytes[..bytes.len() / 3]).and(Err(error)))?
            .append(path, bytes)
    }

    fn write_once(&self, path: &Path, bytes: &[u8]) -> io::Result<Vec<u8>> {
        self.step()?.write_once(path, bytes)
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        if self.has_links { self.step()?.link(from, to) } else { Err(io::ErrorKind::Unsupported.into()) }
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.step()?.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.step()?.remove(path)
    }

    fn lock(&self, path: &Path, mode: LockMode) -> io::Result<LockAttempt> {
        self.step()?.lock(path, mode)
    }

    fn is_locked(&self, path: &Path) -> io::Result<bool> {
        self.step()?.is_locked(path)
    }
}

impl FileSystem for Faulty {
    fn make_folder(&self, path: &Path) -> io::Result<()> {
        self.step()?.make_folder(path)
    }

    fn is_on_this_machine(&self, path: &Path) -> bool {
        self.step().is_ok_and(|local| local.is_on_this_machine(path))
    }

    fn create_unnamed(
        &self,
        path: &Path,
        workspace: &Path,
        _write_back: bool,
    ) -> io::Result<Box<dyn Writable>> {
        Ok(Box::new((self.clone(), self.step()?.create_unnamed(path, workspace, false)?, path.to_owned())))
    }

    fn remove_if_empty(&self, path: &Path) -> bool {
        self.step().is_ok_and(|local| local.remove_if_empty(path))
    }

    fn identity(&self, path: &Path) -> io::Result<Option<u64>> {
        self.step()?.identity(path)
    }

    fn patch_byte(&self, path: &Path, old: &[u8], offset: usize, byte: u8) -> io::Result<bool> {
        self.step()?.patch_byte(path, old, offset, byte)
    }

    /// Skips the real sync, since tests don't lose power.
    fn sync(&self, path: &Path) -> io::Result<()> {
        self.step().and_then(|_| path.symlink_metadata()).map(drop)
    }
}

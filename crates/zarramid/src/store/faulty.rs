//! The local store, with operations that fail on cue.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{io, path::Path, sync::Arc};

use super::local::Local;
use super::{Kind, Locking, Readable, Stamp, Store, Writable};

#[derive(Clone)]
pub(crate) struct Faulty {
    /// The numbers of the operations that fail, counting from 0.
    failing: Range<usize>,
    count: Arc<AtomicUsize>,
}

impl Faulty {
    pub fn new(failing: Range<usize>) -> Self {
        Self { failing, count: Arc::default() }
    }

    /// How many operations have been asked for.
    pub fn count(&self) -> usize {
        self.count.load(Relaxed)
    }

    fn step(&self) -> io::Result<Local> {
        let fails = self.failing.contains(&self.count.fetch_add(1, Relaxed));
        if fails { Err(io::Error::other("injected")) } else { Ok(Local) }
    }
}

impl Store for Faulty {
    fn kind(&self, path: &Path) -> io::Result<Option<Kind>> {
        self.step()?.kind(path)
    }

    fn stamp(&self, path: &Path) -> io::Result<Option<Stamp>> {
        self.step()?.stamp(path)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        self.step()?.list(path)
    }

    fn open(&self, path: &Path) -> io::Result<Option<Box<dyn Readable>>> {
        Ok(self.step()?.open(path)?.map(|file| Box::new((self.clone(), file)) as _))
    }

    fn create(&self, path: &Path, workspace: &Path, _write_back: bool) -> io::Result<Box<dyn Writable>> {
        Ok(Box::new((self.clone(), self.step()?.create(path, workspace, false)?)))
    }

    fn append(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        // A failing append may have written a part.
        self.step()
            .or_else(|error| Local.append(path, &bytes[..bytes.len() / 3]).and(Err(error)))?
            .append(path, bytes)
    }

    fn make_folder(&self, path: &Path) -> io::Result<()> {
        self.step()?.make_folder(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.step()?.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.step()?.remove(path)
    }

    fn remove_if_empty(&self, path: &Path) -> bool {
        self.step().is_ok_and(|local| local.remove_if_empty(path))
    }

    /// No power is lost here, so the wait is spared.
    fn sync(&self, path: &Path) -> io::Result<()> {
        self.step().and_then(|_| path.symlink_metadata()).map(drop)
    }

    fn lock(&self, path: &Path) -> io::Result<Locking> {
        self.step()?.lock(path)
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

impl Writable for (Faulty, Box<dyn Writable>) {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.step().and_then(|_| self.1.append(bytes))
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        self.0.step().and_then(|_| self.1.finish())
    }
}

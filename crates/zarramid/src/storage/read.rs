//! Reading and listing at a [`Location`].

use std::io;

use super::location::Location;
use super::types::{EntryKind, FileList, FileStamp, FileVersion, PendingOpen, ReadHint, Readable};
use crate::base::{Error, Result, StoreError};

impl Location {
    pub fn kind(&self) -> Result<Option<EntryKind>> {
        self.store.kind(&self.path).map_err(self.failed("look at it"))
    }

    pub fn exists(&self) -> Result<bool> {
        Ok(self.kind()?.is_some())
    }

    pub fn is_file(&self) -> Result<bool> {
        self.store.is_file(&self.path).map_err(self.failed("look at it"))
    }

    pub fn stamp(&self) -> Result<Option<FileStamp>> {
        self.store.stamp(&self.path).map_err(self.failed("look at it"))
    }

    /// Like [`stamp`](Self::stamp), but may return a cached value that is up to a second old.
    pub fn recent_stamp(&self) -> Result<Option<FileStamp>> {
        self.store.recent_stamp(&self.path).map_err(self.failed("look at it"))
    }

    /// Like [`stamp`](Self::stamp), with the server's time in nanoseconds if it tells that.
    pub fn dated_stamp(&self) -> Result<(Option<FileStamp>, Option<u64>)> {
        self.store.dated_stamp(&self.path).map_err(self.failed("look at it"))
    }

    /// Returns an id that changes only when the folder is replaced, if the store has such ids.
    pub fn identity(&self) -> Result<Option<u64>> {
        self.store
            .as_file_system()
            .map_or(Ok(None), |disk| disk.identity(&self.path))
            .map_err(self.failed("look at it"))
    }

    /// Whether folders can be listed. If not, only the files that metadata names can be found.
    pub fn can_list(&self) -> bool {
        self.store.as_list().is_some()
    }

    /// Whether this folder can be listed with our credentials. If not, S3 answers "denied" for an absent file.
    pub fn may_list(&self) -> bool {
        self.can_list() && !self.few_files().is_err_and(|error| error.lacks_right())
    }

    /// Whether `error`, from a file in this folder, may only mean that the file is absent.
    pub fn may_hide_absence(&self, error: &Error) -> bool {
        error.lacks_right() && self.is_remote() && !self.may_list()
    }

    /// Returns the files at any depth, if the store is a bucket and one request lists them all.
    pub fn few_files(&self) -> Result<Option<FileList>> {
        let files = self.store.as_list().map_or(Ok(None), |store| store.few_files(&self.path));
        files.map_err(self.failed("list it"))
    }

    /// Returns the sorted names in this folder.
    pub fn list(&self) -> Result<Vec<String>> {
        let remedy = "Give its s3:// address if it has one, or download it first";
        let unsupported =
            || Err(StoreError::io(io::ErrorKind::Other, "a web server can't list folders", remedy));
        let mut names = self
            .store
            .as_list()
            .map_or_else(unsupported, |store| store.list(&self.path))
            .map_err(self.failed("list it"))?;
        names.sort_unstable();
        Ok(names)
    }

    /// Like [`list`](Self::list), but returns `None` on a web server, and in a bucket that denies listing.
    pub fn list_if_possible(&self) -> Result<Option<Vec<String>>> {
        match self.can_list().then(|| self.list()).transpose() {
            Err(error) if error.lacks_right() && self.is_remote() => Ok(None),
            names => names,
        }
    }

    /// Calls `visit` with the relative path of each file at any depth, until `visit` returns false. Returns
    /// `None` if the store has no recursive listing.
    pub fn walk(&self, mut visit: impl FnMut(String, FileStamp) -> bool) -> Option<Result<()>> {
        Some(self.store.as_list()?.walk(&self.path, &mut visit)?.map_err(self.failed("list it")))
    }

    /// Filters `names` in this folder by `kind`. On a disk, an entry whose kind can't be read counts as a file.
    pub fn filter_by_kind(&self, kind: EntryKind, names: Vec<String>) -> Result<Vec<String>> {
        let kinds = self.each(&names, |name| match self.join(name).kind() {
            Err(_) if !self.is_remote() => Ok(None),
            kind => kind,
        })?;
        let named = names.into_iter().zip(kinds);
        Ok(named.filter(|(_, own)| own.unwrap_or(EntryKind::File) == kind).map(|(name, _)| name).collect())
    }

    pub fn open(&self) -> Result<Option<OpenFile>> {
        self.open_for(ReadHint::Whole)
    }

    pub fn open_for(&self, hint: ReadHint) -> Result<Option<OpenFile>> {
        self.opened(self.store.open(&self.path, hint))
    }

    /// Starts to open a remote file in the background, if there is room for `len` more bytes in flight.
    pub fn prefetch(&self, hint: ReadHint, len: usize) -> Option<PendingFile> {
        Some(PendingFile { open: self.store.prefetch(&self.path, hint, len)?, location: self.clone() })
    }

    fn opened(&self, file: io::Result<Option<Box<dyn Readable>>>) -> Result<Option<OpenFile>> {
        Ok(file.map_err(self.failed("open it"))?.map(|file| OpenFile { file, location: self.clone() }))
    }

    /// Reads a whole file, which should be small.
    pub fn read(&self) -> Result<Option<Vec<u8>>> {
        let Some(file) = self.open()? else { return Ok(None) };
        let mut bytes = vec![0; file.len() as usize];
        file.read_at(0, &mut bytes)?;
        Ok(Some(bytes))
    }

    /// Drops this machine's cached listing of each folder from `top` down to this file.
    pub fn revalidate(&self, top: &Self) {
        let Some(disk) = self.store.as_file_system() else { return };
        Vec::from_iter(self.folders_within(top))
            .iter()
            .rev()
            .for_each(|folder| disk.revalidate(&folder.path));
    }
}

/// A file that is being opened in the background. Dropping it cancels the request.
pub(crate) struct PendingFile {
    open: PendingOpen,
    location: Location,
}

impl PendingFile {
    pub fn wait(self) -> Result<Option<OpenFile>> {
        self.location.opened((self.open)())
    }
}

pub(crate) struct OpenFile {
    pub(super) file: Box<dyn Readable>,
    pub location: Location,
}

impl OpenFile {
    pub fn len(&self) -> u64 {
        self.file.len()
    }

    /// Returns the size and modification time, if the open call gave them.
    pub fn stamp(&self) -> Option<FileStamp> {
        self.file.stamp()
    }

    /// Returns `None` if a later change could go unnoticed.
    pub fn version(&self) -> Option<FileVersion> {
        self.file.version()
    }

    pub fn into_stream(self) -> impl io::Read {
        FileStream(self, 0)
    }

    pub fn read_at(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        self.file.read_at(offset, bytes).map_err(self.location.failed("read it"))
    }
}

struct FileStream(OpenFile, u64);

impl io::Read for FileStream {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let len = (self.0.len() - self.1).min(bytes.len() as u64);
        self.0.file.read_at(self.1, &mut bytes[..len as usize])?;
        self.1 += len;
        Ok(len as usize)
    }
}

const PIECE_BYTES: u64 = 1 << 20;

/// Reads the file `from` and passes it to `take` in pieces of at most 1 MiB.
pub(crate) fn read_in_pieces(from: &Location, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let file = from.open()?.ok_or_else(|| Error::not_found(from))?;
    let mut buffer = vec![0; file.len().min(PIECE_BYTES) as usize];
    for start in (0..file.len()).step_by(PIECE_BYTES as usize) {
        let piece = &mut buffer[..(file.len() - start).min(PIECE_BYTES) as usize];
        file.read_at(start, piece)?;
        take(piece)?;
    }
    Ok(())
}

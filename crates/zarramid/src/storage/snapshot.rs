//! Remembers a remote store's answers for the length of one step, such as planning a write or opening an image.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::location::Location;
use super::names::DOCUMENTS;
use super::remote::StorageOptions;
use super::store::{Capabilities, ListStore, ReadStore, WriteStore};
use super::types::{EntryKind, FileList, FileStamp, PendingOpen, ReadHint, Readable, is_surely_before};
use crate::base::Result;

/// Larger metadata files are read again each time.
const MAX_DOCUMENT_BYTES: u64 = 1 << 20;
/// The most metadata files that are fetched before anyone has asked for them.
const MAX_PREFETCHED: usize = 32;
/// A longer listing is requested again each time, since it would take too much memory.
const MAX_LISTED_FILES: usize = 100_000;

/// Reads through `location`, and through every location made from it, ask the store each question once.
///
/// That ends when the snapshot is dropped, or with the first write or lock through it. A disk is always asked.
pub(crate) struct Snapshot {
    pub location: Location,
    store: Option<Arc<CachingStore>>,
}

struct CachingStore {
    inner: Arc<dyn ReadStore>,
    /// `None` once the snapshot has ended.
    answers: Mutex<Option<Answers>>,
}

#[derive(Default)]
struct Answers {
    /// All files below these folders.
    trees: HashMap<PathBuf, Arc<FileList>>,
    names: HashMap<PathBuf, Vec<String>>,
    kinds: HashMap<PathBuf, Option<EntryKind>>,
    stamps: HashMap<PathBuf, Option<FileStamp>>,
    documents: HashMap<PathBuf, Arc<CachedDocument>>,
}

struct CachedDocument {
    bytes: Vec<u8>,
    stamp: Option<FileStamp>,
}

fn is_document(path: &Path) -> bool {
    path.file_name().is_some_and(|name| DOCUMENTS.iter().any(|document| name == *document))
}

impl Snapshot {
    /// Starts a snapshot that knows nothing yet.
    pub fn new(location: &Location) -> Self {
        let store = location.is_remote().then(|| {
            Arc::new(CachingStore { inner: location.store(), answers: Some(Answers::default()).into() })
        });
        Self { location: store.clone().map_or_else(|| location.clone(), |it| location.in_store(it)), store }
    }

    /// Starts a snapshot with a listing of `folder`, which tells at once which files in it are absent.
    pub fn listing(folder: &Location) -> Result<Self> {
        let snapshot = Self::new(folder);
        let Some(store) = snapshot.store.as_ref().filter(|_| folder.can_list()) else { return Ok(snapshot) };
        match folder.few_files() {
            Ok(Some(files)) => store.remember(|answers| &mut answers.trees, folder.path(), files.into()),
            Ok(None) => drop(snapshot.location.list()?),
            Err(error) if error.lacks_right() => {}
            Err(error) => return Err(error),
        }
        Ok(snapshot)
    }

    /// Like [`listing`](Self::listing), and fetches the first metadata files in `folder` together.
    pub fn with_documents(folder: &Location) -> Result<Self> {
        let snapshot = Self::listing(folder)?;
        let paths = snapshot.files_below(folder).into_iter().flatten().map(|(path, _)| path);
        let mut paths = Vec::from_iter(paths.filter(|path| !path.starts_with('.') || !path.contains('/')));
        paths.retain(|path| is_document(path.as_ref()));
        paths.sort_by_key(|path| path.matches('/').count());
        paths.truncate(MAX_PREFETCHED);
        snapshot.prefetch(&paths)?;
        Ok(snapshot)
    }

    /// Fetches the metadata files at these `paths` together, and returns the paths of those that exist.
    ///
    /// An absent file or a failure is not remembered.
    pub fn prefetch<'p>(&self, paths: &'p [String]) -> Result<Vec<&'p str>> {
        let Some(store) = &self.store else { return Ok(Vec::new()) };
        let fetch = |path: &String| Ok(matches!(store.fetch(self.location.join(path).path()), Ok(Some(_))));
        let found = paths.iter().zip(self.location.each(paths, fetch)?);
        Ok(found.filter_map(|(path, is_found)| is_found.then_some(path.as_str())).collect())
    }

    /// Tells the snapshot what is at its own location, which someone has asked the store directly.
    pub fn assume_kind(&self, kind: Option<EntryKind>) {
        self.store
            .iter()
            .for_each(|it| it.remember(|answers| &mut answers.kinds, self.location.path(), kind));
    }

    /// Returns how many files have been found absent, if all the others are from before the server's `time`.
    pub fn absent_if_all_before(&self, time: Duration) -> Option<usize> {
        self.store.as_ref()?.recall(|answers| {
            let stamps =
                answers.stamps.values().copied().chain(answers.documents.values().map(|it| it.stamp));
            let is_old = |stamp: FileStamp| is_surely_before(stamp.modified, time.as_nanos() as u64);
            stamps.clone().flatten().all(is_old).then(|| stamps.filter(Option::is_none).count())
        })
    }

    /// Makes all further reads ask the store.
    pub fn end(&self) {
        self.store.iter().for_each(|store| *store.answers.lock() = None);
    }

    /// Returns all files below `folder`, if a listing has shown them.
    pub fn files_below(&self, folder: &Location) -> Option<FileList> {
        self.store.as_ref()?.recall(|answers| answers.files_below(folder.path()))
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        self.end();
    }
}

/// Returns the key that leads from `folder` to `path`, which is empty for the folder itself.
fn key_below<'p>(folder: &Path, path: &'p Path) -> Option<&'p str> {
    path.strip_prefix(folder).ok()?.to_str()
}

/// Returns those of `files` that are in the folder `key`, with their paths within it.
fn below(files: &FileList, key: &str) -> impl Iterator<Item = (String, FileStamp)> {
    let prefix = if key.is_empty() { String::new() } else { format!("{key}/") };
    files.iter().filter_map(move |(path, stamp)| Some((path.strip_prefix(&prefix)?.to_owned(), *stamp)))
}

impl Answers {
    /// Returns the listing that covers `path`, and the key of `path` in it.
    fn tree_of<'p>(&self, path: &'p Path) -> Option<(&Arc<FileList>, &'p str)> {
        path.ancestors().find_map(|folder| Some((self.trees.get(folder)?, key_below(folder, path)?)))
    }

    fn files_below(&self, folder: &Path) -> Option<FileList> {
        self.tree_of(folder).map(|(files, key)| below(files, key).collect())
    }

    /// Whether the names of a folder above `path` show that there is nothing at `path`.
    fn is_unlisted(&self, path: &Path) -> bool {
        path.ancestors().any(|step| {
            let names = step.parent().and_then(|folder| self.names.get(folder));
            names.is_some_and(|names| !names.iter().any(|name| step.file_name() == Some(name.as_ref())))
        })
    }

    fn stamp(&self, path: &Path) -> Option<Option<FileStamp>> {
        if let Some(document) = self.documents.get(path) {
            return Some(document.stamp);
        }
        match self.tree_of(path).filter(|(_, key)| !key.is_empty()) {
            Some((files, key)) => Some(files.iter().find(|(own, _)| own == key).map(|(_, stamp)| *stamp)),
            None => self.stamps.get(path).copied().or_else(|| self.is_unlisted(path).then_some(None)),
        }
    }

    fn names(&self, folder: &Path) -> Option<Vec<String>> {
        let Some(files) = self.files_below(folder) else {
            return self.names.get(folder).cloned().or_else(|| self.is_unlisted(folder).then(Vec::new));
        };
        let mut names = Vec::from_iter(files.iter().filter_map(|(path, _)| path.split('/').next()));
        names.sort_unstable();
        names.dedup();
        Some(names.into_iter().map(String::from).collect())
    }

    fn kind(&self, path: &Path) -> Option<Option<EntryKind>> {
        let inferred = || match self.names(path)?.is_empty() {
            true => Some(self.stamp(path)?.map(|_| EntryKind::File)),
            false => Some(Some(EntryKind::Folder)),
        };
        inferred().or_else(|| self.kinds.get(path).copied())
    }
}

impl CachingStore {
    fn recall<T>(&self, find: impl FnOnce(&Answers) -> Option<T>) -> Option<T> {
        self.answers.lock().as_ref().and_then(find)
    }

    fn remember<T>(&self, table: fn(&mut Answers) -> &mut HashMap<PathBuf, T>, path: &Path, answer: T) {
        self.answers.lock().as_mut().map(|answers| table(answers).insert(path.into(), answer));
    }

    /// Returns what `find` knows about `path`, or else asks the store and remembers the answer in `table`.
    fn answer<T: Clone>(
        &self,
        path: &Path,
        find: fn(&Answers, &Path) -> Option<T>,
        table: fn(&mut Answers) -> &mut HashMap<PathBuf, T>,
        ask: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        match self.recall(|answers| find(answers, path)) {
            Some(answer) => Ok(answer),
            None => ask().inspect(|answer| self.remember(table, path, answer.clone())),
        }
    }

    /// Opens a metadata file in the store, and remembers its contents.
    fn fetch(&self, path: &Path) -> io::Result<Option<Box<dyn Readable>>> {
        let file = self.inner.open(path, ReadHint::Whole)?;
        if let Some(file) = file.as_ref().filter(|file| file.len() <= MAX_DOCUMENT_BYTES) {
            let mut document = CachedDocument { bytes: vec![0; file.len() as usize], stamp: file.stamp() };
            file.read_at(0, &mut document.bytes)?;
            self.remember(|answers| &mut answers.documents, path, document.into());
        }
        Ok(file)
    }

    fn lister(&self) -> &dyn ListStore {
        self.inner.as_list().expect("`as_list` has checked that")
    }
}

impl Readable for Arc<CachedDocument> {
    fn len(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn stamp(&self) -> Option<FileStamp> {
        self.stamp
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        io::Read::read_exact(&mut self.bytes.get(offset as usize..).unwrap_or_default(), bytes)
    }
}

impl ReadStore for CachingStore {
    fn kind(&self, path: &Path) -> io::Result<Option<EntryKind>> {
        self.answer(path, Answers::kind, |answers| &mut answers.kinds, || self.inner.kind(path))
    }

    fn is_file(&self, path: &Path) -> io::Result<bool> {
        Ok(self.stamp(path)?.is_some())
    }

    fn stamp(&self, path: &Path) -> io::Result<Option<FileStamp>> {
        self.answer(path, Answers::stamp, |answers| &mut answers.stamps, || self.inner.stamp(path))
    }

    fn open(&self, path: &Path, hint: ReadHint) -> io::Result<Option<Box<dyn Readable>>> {
        let known = self.recall(|answers| Some((answers.documents.get(path).cloned(), answers.stamp(path))));
        match known {
            Some((Some(document), _)) => Ok(Some(Box::new(document))),
            Some((_, Some(None))) => Ok(None),
            Some(_) if is_document(path) => self.fetch(path).inspect(|file| {
                self.remember(|answers| &mut answers.stamps, path, file.as_ref().and_then(|it| it.stamp()))
            }),
            _ => self.inner.open(path, hint),
        }
    }

    fn as_list(&self) -> Option<&dyn ListStore> {
        self.inner.as_list().map(|_| self as _)
    }

    /// Ends the snapshot, since a writer must see its own changes, and those of the writer it has waited for.
    fn as_write(&self) -> Option<&dyn WriteStore> {
        *self.answers.lock() = None;
        self.inner.as_write()
    }

    fn capabilities(&self) -> Capabilities {
        self.inner.capabilities()
    }

    fn recent_stamp(&self, path: &Path) -> io::Result<Option<FileStamp>> {
        self.inner.recent_stamp(path)
    }

    fn dated_stamp(&self, path: &Path) -> io::Result<(Option<FileStamp>, Option<u64>)> {
        self.inner.dated_stamp(path)
    }

    fn prefetch(&self, path: &Path, hint: ReadHint, len: usize) -> Option<PendingOpen> {
        self.inner.prefetch(path, hint, len)
    }

    fn join(&self, folder: &Path, relative: &str) -> PathBuf {
        self.inner.join(folder, relative)
    }

    fn parent<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        self.inner.parent(path)
    }

    fn check(&self, path: &Path) -> Result<()> {
        self.inner.check(path)
    }

    fn options(&self) -> StorageOptions {
        self.inner.options()
    }
}

impl ListStore for CachingStore {
    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        self.answer(folder, Answers::names, |answers| &mut answers.names, || self.lister().list(folder))
    }

    fn few_files(&self, folder: &Path) -> io::Result<Option<FileList>> {
        match self.recall(|answers| answers.files_below(folder)) {
            Some(files) => Ok(Some(files)),
            None => self.lister().few_files(folder),
        }
    }

    fn walk(
        &self,
        folder: &Path,
        visit: &mut dyn FnMut(String, FileStamp) -> bool,
    ) -> Option<io::Result<()>> {
        let tree = |answers: &Answers| Some(answers.tree_of(folder).map(|(files, key)| (files.clone(), key)));
        let Some(known) = self.recall(tree) else { return self.lister().walk(folder, visit) };
        if let Some((files, key)) = known {
            let _ = below(&files, key).all(|(path, stamp)| visit(path, stamp));
            return Some(Ok(()));
        }
        let (mut files, mut is_complete) = (FileList::new(), true);
        let walked = self.lister().walk(folder, &mut |path, stamp| {
            files.extend((files.len() < MAX_LISTED_FILES).then(|| (path.clone(), stamp)));
            is_complete = visit(path, stamp);
            is_complete
        })?;
        if walked.is_ok() && is_complete && files.len() < MAX_LISTED_FILES {
            self.remember(|answers| &mut answers.trees, folder, files.into());
        }
        Some(walked)
    }
}

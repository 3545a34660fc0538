//! A zip file as a folder that can only be read, as in `image.ozx/0/zarr.json`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use zip::{CompressionMethod, ZipArchive};

use super::cursor::Cursor;
use crate::storage::local::{Local, read_at};
use crate::storage::names::is_left_by_desktop;
use crate::storage::store::{Capabilities, ListStore, ReadStore};
use crate::storage::types::{EntryKind, FileStamp, ReadHint, Readable};

/// A compressed entry is held whole.
const MAX_INFLATED_BYTES: u64 = 2 << 30;

/// Those that are in use, so that one path after another doesn't read the index again.
static OPEN: Mutex<Vec<Weak<Archive>>> = Mutex::new(Vec::new());

pub(crate) struct Archive {
    path: PathBuf,
    stamp: FileStamp,
    index: OnceLock<Result<Index, (ErrorKind, String)>>,
}

struct Index {
    zip: ZipArchive<Cursor>,
    file: Arc<File>,
    /// The number of each entry that is a file.
    files: BTreeMap<String, usize>,
    /// The one folder that has them all, with its `/`. Their names here are without it.
    top: Option<String>,
    inflated: Arc<LastInflated>,
}

/// The compressed entry that was read last, with its number. A shard is opened again for each slice.
type LastInflated = Mutex<Option<(usize, Arc<[u8]>)>>;

pub(crate) fn has_zip_extension(path: &Path) -> bool {
    path.extension().is_some_and(|own| ["ozx", "zip"].iter().any(|known| own.eq_ignore_ascii_case(known)))
}

impl Archive {
    /// The one that `path` is, or lies in.
    pub fn around(path: &Path) -> Option<Arc<Self>> {
        let path = path.ancestors().find(|path| has_zip_extension(path) && path.is_file())?;
        let (stamp, mut open) = (Local.stamp(path).ok()??, OPEN.lock());
        open.retain(|archive| archive.strong_count() > 0);
        let known =
            open.iter().filter_map(Weak::upgrade).find(|known| known.path == path && known.stamp == stamp);
        known.or_else(|| {
            let archive = Arc::new(Self { path: path.into(), stamp, index: OnceLock::new() });
            open.push(Arc::downgrade(&archive));
            Some(archive)
        })
    }

    /// The index, and the name of `path` in it; `None` for what lies outside the archive.
    fn locate(&self, path: &Path) -> io::Result<Option<(&Index, String)>> {
        let Ok(within) = path.strip_prefix(&self.path) else { return Ok(None) };
        let read = || Index::read(&self.path).map_err(|error| (error.kind(), error.to_string()));
        let index =
            self.index.get_or_init(read).as_ref().map_err(|(kind, text)| io::Error::new(*kind, &**text))?;
        let mut parts = Vec::from_iter(within.iter().map(|part| part.to_string_lossy()));
        // The path may also be given as unzipping would make it.
        let is_top = |first: &str| index.top.as_ref().is_some_and(|top| top.strip_suffix('/') == Some(first));
        if parts.first().is_some_and(|first| is_top(first) && !index.has(first)) {
            parts.remove(0);
        }
        Ok(Some((index, parts.join("/"))))
    }
}

fn invalid(problem: impl ToString) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, problem.to_string())
}

impl Index {
    fn read(path: &Path) -> io::Result<Self> {
        let file = Arc::new(File::open(path)?);
        let zip = ZipArchive::new(Cursor::new(file.clone())).map_err(invalid)?;
        let mut files = BTreeMap::new();
        for (number, name) in zip.file_names().enumerate() {
            let name = name.map_err(invalid)?.replace('\\', "/");
            let parts = Path::new(&name).components().filter(|part| *part != Component::CurDir);
            if !parts.clone().all(|part| matches!(part, Component::Normal(_))) {
                return Err(invalid(format!("the entry {name:?} leads outside the zip file")));
            }
            if !name.ends_with('/') && !name.split('/').any(is_left_by_desktop) {
                files.insert(
                    Vec::from_iter(parts.map(|part| part.as_os_str().to_string_lossy())).join("/"),
                    number,
                );
            }
        }
        // Most tools zip a folder with its name.
        let top = files.keys().next().and_then(|first| Some(first[..=first.find('/')?].to_owned()));
        let top = top.filter(|top| files.keys().all(|name| name.starts_with(top)));
        if let Some(top) = &top {
            files = files.into_iter().map(|(name, number)| (name[top.len()..].into(), number)).collect();
        }
        Ok(Self { zip, file, files, top, inflated: Arc::default() })
    }

    fn has(&self, name: &str) -> bool {
        self.files.contains_key(name) || self.children(name).next().is_some()
    }

    fn children(&self, folder: &str) -> impl Iterator<Item = &str> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let mut from = prefix.clone();
        std::iter::from_fn(move || {
            let rest = self.files.range(from.clone()..).next()?.0.strip_prefix(&prefix)?;
            // The least name after a file, or after all that is in a folder.
            let (child, next) = rest.split_once('/').map_or((rest, '\0'), |(child, _)| (child, '0'));
            from = format!("{prefix}{child}{next}");
            Some(child)
        })
    }

    fn open(&self, number: usize) -> io::Result<Box<dyn Readable>> {
        let mut zip = self.zip.clone();
        let entry = zip.by_index_raw(number).map_err(invalid)?;
        let (len, crc) = (entry.size(), entry.crc32());
        let start = entry.data_start().ok_or_else(|| invalid("its entry has no data"))?;
        if start.saturating_add(entry.compressed_size()) > self.file.metadata()?.len() {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        let unsupported = |what| Err(io::Error::new(ErrorKind::Unsupported, format!("its zip entry {what}")));
        match entry.compression() {
            _ if entry.encrypted() => unsupported("is encrypted"),
            CompressionMethod::STORE if len != entry.compressed_size() => {
                Err(invalid("its entry has two lengths"))
            }
            CompressionMethod::STORE => {
                Ok(Box::new(StoredEntry { file: self.file.clone(), start, len, crc }))
            }
            CompressionMethod::DEFLATE if len > MAX_INFLATED_BYTES => {
                unsupported("is compressed and over 2 GiB")
            }
            CompressionMethod::DEFLATE => {
                let packed =
                    StoredEntry { file: self.file.clone(), start, len: entry.compressed_size(), crc };
                Ok(Box::new(DeflatedEntry {
                    packed,
                    number,
                    len,
                    last: self.inflated.clone(),
                    bytes: OnceLock::new(),
                }))
            }
            _ => unsupported("is compressed, and not with Deflate"),
        }
    }
}

fn check(bytes: &[u8], expected: u32) -> io::Result<()> {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    if crc.sum() == expected { Ok(()) } else { Err(invalid("the checksum of its zip entry is wrong")) }
}

struct StoredEntry {
    file: Arc<File>,
    start: u64,
    len: u64,
    crc: u32,
}

impl Readable for StoredEntry {
    fn len(&self) -> u64 {
        self.len
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        if offset.saturating_add(bytes.len() as u64) > self.len {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        read_at(&self.file, self.start + offset, bytes)?;
        if bytes.len() as u64 == self.len { check(bytes, self.crc) } else { Ok(()) }
    }
}

/// It is inflated only when it is read, so that its length can be refused first.
struct DeflatedEntry {
    /// With the checksum of the inflated bytes.
    packed: StoredEntry,
    number: usize,
    len: u64,
    last: Arc<LastInflated>,
    bytes: OnceLock<Arc<[u8]>>,
}

impl DeflatedEntry {
    fn inflate(&self) -> io::Result<Arc<[u8]>> {
        if let Some((_, bytes)) = self.last.lock().as_ref().filter(|(number, _)| *number == self.number) {
            return Ok(bytes.clone());
        }
        let (StoredEntry { file, start, len, crc }, mut bytes) = (&self.packed, Vec::new());
        let mut cursor = Cursor::new(file.clone());
        cursor.seek(SeekFrom::Start(*start))?;
        flate2::read::DeflateDecoder::new(cursor.take(*len))
            .take(self.len)
            .read_to_end(&mut bytes)
            .map_err(invalid)?;
        check(&bytes, *crc)?;
        Ok(self.last.lock().insert((self.number, bytes.into())).1.clone())
    }
}

impl Readable for DeflatedEntry {
    fn len(&self) -> u64 {
        self.len
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        let all = self.bytes.get().cloned().map_or_else(|| self.inflate(), Ok)?;
        self.bytes.get_or_init(|| all).get(offset as usize..).unwrap_or_default().read_exact(bytes)
    }
}

impl ReadStore for Archive {
    fn capabilities(&self) -> Capabilities {
        Capabilities { needs_sync: false, ..Local.capabilities() }
    }

    fn as_list(&self) -> Option<&dyn ListStore> {
        Some(self)
    }

    fn kind(&self, path: &Path) -> io::Result<Option<EntryKind>> {
        let Some((index, name)) = self.locate(path)? else { return Local.kind(path) };
        let is_folder = || name.is_empty() || index.children(&name).next().is_some();
        Ok(if index.files.contains_key(&name) {
            Some(EntryKind::File)
        } else {
            is_folder().then_some(EntryKind::Folder)
        })
    }

    /// All that is in it changes when it does.
    fn stamp(&self, path: &Path) -> io::Result<Option<FileStamp>> {
        let own = if path.starts_with(&self.path) { &self.path } else { path };
        if self.kind(path)?.is_some() { Local.stamp(own) } else { Ok(None) }
    }

    fn open(&self, path: &Path, reading: ReadHint) -> io::Result<Option<Box<dyn Readable>>> {
        let Some((index, name)) = self.locate(path)? else { return Local.open(path, reading) };
        if reading == ReadHint::Scattered {
            // A compressed entry would be held in memory whole, however little of it is wanted.
            return Err(io::Error::new(ErrorKind::Unsupported, "it is in a zip file and is not Zarr"));
        }
        index.files.get(&name).map(|&number| index.open(number)).transpose()
    }
}

impl ListStore for Archive {
    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        let Some((index, name)) = self.locate(path)? else { return Local.list(path) };
        Ok(index.children(&name).map(String::from).collect())
    }
}

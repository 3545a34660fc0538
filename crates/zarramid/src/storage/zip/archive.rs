//! A zip file as a read-only folder, as in `image.ozx/0/zarr.json`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use zip::{CompressionMethod, ZipArchive};

use super::cursor::Cursor;
use crate::storage::local::{Local, read_at};
use crate::storage::names::is_os_metadata;
use crate::storage::store::{Capabilities, ListStore, ReadStore};
use crate::storage::types::{EntryKind, FileStamp, FileVersion, ReadHint, Readable};

/// The size limit for a compressed entry, which is inflated into memory whole.
const MAX_INFLATED_BYTES: u64 = 2 << 30;

/// The archives in use, so that locations in one archive share its index.
static OPEN_ARCHIVES: Mutex<Vec<Weak<Archive>>> = Mutex::new(Vec::new());

pub(crate) struct Archive {
    path: PathBuf,
    stamp: FileStamp,
    index: OnceLock<Result<Index, (ErrorKind, String)>>,
}

struct Index {
    zip: ZipArchive<Cursor>,
    file: Arc<File>,
    /// The entry index of each file, by name.
    files: BTreeMap<String, usize>,
    /// The top folder with its `/`, if all files are in one. The keys of `files` omit this prefix.
    top: Option<String>,
    inflated: Arc<LastInflated>,
}

/// The last inflated entry and its index, cached because a shard is reopened for each slice.
type LastInflated = Mutex<Option<(usize, Arc<[u8]>)>>;

pub(crate) fn has_zip_extension(path: &Path) -> bool {
    path.extension().is_some_and(|own| ["ozx", "zip"].iter().any(|known| own.eq_ignore_ascii_case(known)))
}

impl Archive {
    pub fn containing(path: &Path) -> Option<Arc<Self>> {
        let path = path.ancestors().find(|path| has_zip_extension(path) && path.is_file())?;
        let (stamp, mut open) = (Local.stamp(path).ok()??, OPEN_ARCHIVES.lock());
        open.retain(|archive| archive.strong_count() > 0);
        let known =
            open.iter().filter_map(Weak::upgrade).find(|known| known.path == path && known.stamp == stamp);
        known.or_else(|| {
            let archive = Arc::new(Self { path: path.into(), stamp, index: OnceLock::new() });
            open.push(Arc::downgrade(&archive));
            Some(archive)
        })
    }

    /// Returns the index and the entry name of `path`, or `None` if `path` is outside the archive.
    fn locate(&self, path: &Path) -> io::Result<Option<(&Index, String)>> {
        let Ok(within) = path.strip_prefix(&self.path) else { return Ok(None) };
        let read = || Index::read(&self.path).map_err(|error| (error.kind(), error.to_string()));
        let index =
            self.index.get_or_init(read).as_ref().map_err(|(kind, text)| io::Error::new(*kind, &**text))?;
        let mut parts = Vec::from_iter(within.iter().map(|part| part.to_string_lossy()));
        // Also accept a path that includes the top folder, as it would after unzipping.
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
            if !name.ends_with('/') && !name.split('/').any(is_os_metadata) {
                files.insert(
                    Vec::from_iter(parts.map(|part| part.as_os_str().to_string_lossy())).join("/"),
                    number,
                );
            }
        }
        // Most zip programs store a folder's files under the folder's name.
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
            // Skip to the first name after this file, or after this folder's contents ('0' follows '/').
            let (child, next) = rest.split_once('/').map_or((rest, '\0'), |(child, _)| (child, '0'));
            from = format!("{prefix}{child}{next}");
            Some(child)
        })
    }

    fn open(&self, number: usize) -> io::Result<Box<dyn Readable>> {
        let mut zip = self.zip.clone();
        let entry = zip.by_index_raw(number).map_err(invalid)?;
        let (len, crc) = (entry.size(), entry.crc32());
        let start = entry.data_start().ok_or_else(|| invalid("its zip entry has no data"))?;
        if start.saturating_add(entry.compressed_size()) > self.file.metadata()?.len() {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        let unsupported = |what| Err(io::Error::new(ErrorKind::Unsupported, format!("its zip entry {what}")));
        match entry.compression() {
            _ if entry.encrypted() => unsupported("is encrypted"),
            CompressionMethod::STORE if len != entry.compressed_size() => {
                Err(invalid("its zip entry states two different sizes"))
            }
            CompressionMethod::STORE => {
                Ok(Box::new(StoredEntry { file: self.file.clone(), start, len, crc }))
            }
            CompressionMethod::DEFLATE if len > MAX_INFLATED_BYTES => {
                unsupported("is compressed and over 2 GiB")
            }
            CompressionMethod::DEFLATE => {
                let compressed =
                    StoredEntry { file: self.file.clone(), start, len: entry.compressed_size(), crc };
                Ok(Box::new(DeflatedEntry {
                    compressed,
                    number,
                    len,
                    last: self.inflated.clone(),
                    bytes: OnceLock::new(),
                }))
            }
            _ => unsupported("uses a compression other than Deflate"),
        }
    }
}

fn check_crc(bytes: &[u8], expected: u32) -> io::Result<()> {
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

    /// The checksum tells the entry from that of another zip file at the same path.
    fn version(&self) -> Option<FileVersion> {
        Some(FileVersion {
            stamp: FileStamp { len: self.len, modified: 0 },
            inode: [self.start, self.crc.into()],
        })
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        if offset.saturating_add(bytes.len() as u64) > self.len {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        read_at(&self.file, self.start + offset, bytes)?;
        if bytes.len() as u64 == self.len { check_crc(bytes, self.crc) } else { Ok(()) }
    }
}

/// A compressed entry. It is inflated on the first read, so that callers can check its length first.
struct DeflatedEntry {
    /// The compressed bytes. Their `crc` is that of the inflated bytes.
    compressed: StoredEntry,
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
        let (StoredEntry { file, start, len, crc }, mut bytes) = (&self.compressed, Vec::new());
        let mut cursor = Cursor::new(file.clone());
        cursor.seek(SeekFrom::Start(*start))?;
        flate2::read::DeflateDecoder::new(cursor.take(*len))
            .take(self.len)
            .read_to_end(&mut bytes)
            .map_err(invalid)?;
        check_crc(&bytes, *crc)?;
        Ok(self.last.lock().insert((self.number, bytes.into())).1.clone())
    }
}

impl Readable for DeflatedEntry {
    fn len(&self) -> u64 {
        self.len
    }

    fn version(&self) -> Option<FileVersion> {
        self.compressed.version()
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

    /// Every entry has the stamp of the zip file itself.
    fn stamp(&self, path: &Path) -> io::Result<Option<FileStamp>> {
        let own = if path.starts_with(&self.path) { &self.path } else { path };
        if self.kind(path)?.is_some() { Local.stamp(own) } else { Ok(None) }
    }

    fn open(&self, path: &Path, hint: ReadHint) -> io::Result<Option<Box<dyn Readable>>> {
        let Some((index, name)) = self.locate(path)? else { return Local.open(path, hint) };

        index.files.get(&name).map(|&number| index.open(number)).transpose()
    }
}

impl ListStore for Archive {
    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        let Some((index, name)) = self.locate(path)? else { return Local.list(path) };
        Ok(index.children(&name).map(String::from).collect())
    }
}

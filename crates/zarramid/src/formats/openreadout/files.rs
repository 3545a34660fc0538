//! Our stores as the file system that OpenReadout's readers see.

use std::path::{Component, Path};
use std::sync::Arc;
use std::{fmt, io};

use openreadout_core::source::{DirEntry, EntryMeta};
use openreadout_core::{ByteSource, DirSource, Error as ReadoutError};

use crate::base::catch_panic;
use crate::base::{Error, Result};
use crate::formats::input_file::InputFile;
use crate::storage::{EntryKind, Location};

/// The name under which readers see the dataset's folder.
pub(super) const ROOT: &str = "folder";

/// One folder. A reader can't reach anything outside it, whatever paths a file names.
#[derive(Debug)]
pub(super) struct ReadoutFolder(pub Location);

impl ReadoutFolder {
    pub fn locate(&self, path: &Path) -> io::Result<Location> {
        let step = |location: Location, part| match part {
            Component::Normal(name) => Some(location.join(name.to_str()?)),
            _ => None,
        };
        let within = path.strip_prefix(ROOT).ok();
        within
            .and_then(|path| path.components().try_fold(self.0.clone(), step))
            .ok_or(io::ErrorKind::NotFound.into())
    }
}

impl DirSource for ReadoutFolder {
    fn open(&self, path: &Path) -> io::Result<Arc<dyn ByteSource>> {
        Ok(Arc::new(ReadoutBytes(InputFile::open(&self.locate(path)?).map_err(io::Error::other)?)))
    }

    fn metadata(&self, path: &Path) -> io::Result<EntryMeta> {
        let location = self.locate(path)?;
        let found = match location.kind().map_err(io::Error::other)? {
            Some(EntryKind::Folder) => Some(EntryMeta::dir()),
            Some(EntryKind::File) => {
                location.stamp().map_err(io::Error::other)?.map(|stamp| EntryMeta::file(stamp.len))
            }
            None => None,
        };
        found.ok_or(io::ErrorKind::NotFound.into())
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<DirEntry>> {
        let names = self.locate(folder)?.list().map_err(io::Error::other)?;
        let entry = |path| match self.metadata(Path::new(&path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            found => Some(found.map(|found| DirEntry::new(path, found))),
        };
        names.iter().map(|name| folder.join(name)).filter_map(entry).collect()
    }
}

struct ReadoutBytes(InputFile);

impl ByteSource for ReadoutBytes {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.len)
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<usize> {
        let len = bytes.len().min(self.0.len.saturating_sub(offset) as usize);
        if len > 0 {
            self.0.read_at(offset, &mut bytes[..len]).map_err(io::Error::other)?;
        }
        Ok(len)
    }

    fn name(&self) -> String {
        self.0.location.name()
    }
}

impl fmt::Debug for ReadoutBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.location.fmt(f)
    }
}

/// Runs a call into a reader of `file`, and translates its errors and panics.
pub(super) fn call<T>(file: &Location, work: impl FnOnce() -> Result<T, ReadoutError>) -> Result<T> {
    let plain = |text: String| text.replace(&format!("{ROOT}/"), "").replace(char::is_control, " ");
    catch_panic(work).map_err(|problem| Error::damaged(file, problem))?.map_err(|error| match error {
        ReadoutError::Io { source, path } => match source.downcast::<Error>() {
            Ok(ours) => ours,
            Err(cause) => Error::damaged(file, plain(format!("{} can't be read ({cause})", path.display()))),
        },
        ReadoutError::Unsupported { feature, .. } => Error::format(
            file,
            format_args!("this is not read: {}. Export it as an OME-TIFF", plain(feature)),
        ),
        ReadoutError::Corrupt { detail, .. } => Error::damaged(file, plain(detail)),
        other => Error::damaged(file, plain(other.to_string())),
    })
}

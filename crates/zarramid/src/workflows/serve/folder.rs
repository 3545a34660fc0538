//! The files within one folder, and no others.

use std::path::{Path, PathBuf};

use crate::base::{Error, Result};
use crate::storage::{Address, EntryKind, Location, OpenFile, PRIVATE_FOLDER, ReadHint};

/// A folder, a zip file or a place in a bucket.
pub struct ServedFolder {
    root: Location,
    /// Where it really is, if there may be links in it.
    real: Option<PathBuf>,
}

/// One of its files, as it was when it was opened.
pub struct ServedFile {
    file: OpenFile,
    /// What changes when the file does.
    pub tag: Option<String>,
}

impl ServedFolder {
    /// Refuses anything but a folder.
    pub fn open(address: impl Into<Address>) -> Result<Self> {
        let root = Location::new(address)?;
        match root.kind()? {
            Some(EntryKind::Folder) => {}
            Some(EntryKind::File) => {
                return Err(Error::format(root, "this is a file. Give a Zarr store, or use view"));
            }
            None => return Err(Error::absent(root)),
        }
        let real = root.local_path().map(Path::canonicalize);
        let real = real.transpose().map_err(|cause| Error::io(&root, "resolve it", cause))?;
        Ok(Self { root, real })
    }

    /// Its own name, with a folder's ending if it is a zip file, since readers go by that.
    pub fn name(&self) -> String {
        self.root.name() + if self.root.names_an_archive() { ".zarr" } else { "" }
    }

    /// The file at `path`, unless there is none, or it is private, or lies outside. It is to be read `whole`, or in part.
    pub fn file(&self, path: &str, whole: bool) -> Result<Option<ServedFile>> {
        let is_barred =
            |part: &str| part.eq_ignore_ascii_case(PRIVATE_FOLDER) || part.contains(char::is_control);
        let Some(mut file) = self.root.descend(path).ok().filter(|_| !path.split(['/', '\\']).any(is_barred))
        else {
            return Ok(None);
        };
        if let Some(root) = &self.real {
            match file.path().canonicalize() {
                // A pipe or a device would never end.
                Ok(real) if real.starts_with(root) && real.is_file() => file = self.root.at(real),
                // A viewer would take "absent" for a blank chunk.
                Ok(real) if !real.starts_with(root) => {
                    return Err(Error::invalid("it lies outside what is served"));
                }
                Err(cause) if cause.kind() == std::io::ErrorKind::PermissionDenied => {
                    return Err(Error::io(file, "open it", cause));
                }
                _ => return Ok(None),
            }
        }
        let Some(opened) = file.open_for(if whole { ReadHint::Whole } else { ReadHint::Start(1) })? else {
            return Ok(None);
        };
        let stamp = opened.stamp().map_or_else(|| file.stamp(), |stamp| Ok(Some(stamp)))?;
        Ok(Some(ServedFile {
            file: opened,
            tag: stamp.map(|stamp| format!("{:x}-{:x}", stamp.len, stamp.modified)),
        }))
    }
}

impl ServedFile {
    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        self.file.len()
    }

    /// `len` of its bytes, from `offset` on.
    pub fn read(&self, offset: u64, len: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.file.read_at(offset, &mut bytes).map(|()| bytes)
    }
}

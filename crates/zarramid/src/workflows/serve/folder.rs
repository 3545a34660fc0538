//! Serves the files inside one folder, and nothing outside it.

use std::path::{Path, PathBuf};

use crate::base::{Error, Result};
use crate::storage::{Address, EntryKind, Location, OpenFile, PRIVATE_FOLDER, ReadHint};

/// A folder, zip file or bucket prefix whose files are served.
pub struct ServedFolder {
    root: Location,
    /// The canonical path of a local folder, to detect symbolic links that lead out of it.
    canonical: Option<PathBuf>,
}

/// An open file of a [`ServedFolder`].
pub struct ServedFile {
    file: OpenFile,
    /// A value for the `ETag` header, made from the file's size and modification time.
    pub tag: Option<String>,
}

impl ServedFolder {
    /// Opens the folder at `address`. Fails if it is missing or is a file.
    pub fn open(address: impl Into<Address>) -> Result<Self> {
        let root = Location::new(address)?;
        match root.kind()? {
            Some(EntryKind::Folder) => {}
            Some(EntryKind::File) => {
                return Err(Error::format(root, "this is a file. Give a Zarr store, or use view"));
            }
            None => return Err(Error::not_found(root)),
        }
        let canonical = root.local_path().map(Path::canonicalize);
        let canonical = canonical.transpose().map_err(|cause| Error::io(&root, "resolve it", cause))?;
        Ok(Self { root, canonical })
    }

    /// Returns the name to use in URLs. A zip file gets `.zarr` appended, since viewers go by the extension.
    pub fn name(&self) -> String {
        self.root.name() + if self.root.is_zip_path() { ".zarr" } else { "" }
    }

    /// Opens the file at `path`. `whole` is a hint that all of it will be read.
    ///
    /// Returns `None` if the file is missing or private, and fails if a link leads out of the folder.
    pub fn file(&self, path: &str, whole: bool) -> Result<Option<ServedFile>> {
        let is_forbidden =
            |part: &str| part.eq_ignore_ascii_case(PRIVATE_FOLDER) || part.contains(char::is_control);
        let Some(mut file) =
            self.root.descend(path).ok().filter(|_| !path.split(['/', '\\']).any(is_forbidden))
        else {
            return Ok(None);
        };
        if let Some(root) = &self.canonical {
            match file.path().canonicalize() {
                // Regular files only, since reading a pipe or a device might never end.
                Ok(canonical) if canonical.starts_with(root) && canonical.is_file() => {
                    file = self.root.at(canonical)
                }
                // Not `None`, which a viewer would show as a blank chunk.
                Ok(canonical) if !canonical.starts_with(root) => {
                    return Err(Error::invalid("this path is outside the served folder"));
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
    /// Returns the length in bytes.
    pub fn size(&self) -> u64 {
        self.file.len()
    }

    /// Reads `len` bytes from `offset`.
    pub fn read(&self, offset: u64, len: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.file.read_at(offset, &mut bytes).map(|()| bytes)
    }
}

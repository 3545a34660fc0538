//! Writes a zip file atomically.

use std::fs::{self, File, TryLockError};
use std::io::{BufWriter, Seek, Write};

use tempfile::{NamedTempFile, TempPath};
use zip::write::{SimpleFileOptions, ZipWriter};
use zip::{CompressionMethod, DateTime};

use crate::base::{Error, Result, refuse};
use crate::storage::local::{flush, is_at};
use crate::storage::location::Location;
use crate::storage::read::read_in_pieces;
use crate::storage::transaction::busy_error;

/// An uncompressed zip file being written. Dropping it unfinished discards it.
pub(crate) struct ZipFile {
    zip: ZipWriter<BufWriter<NamedTempFile>>,
    location: Location,
}

impl ZipFile {
    /// Checks that `file` is a local path with a zip extension.
    pub fn check_destination(file: &Location) -> Result<()> {
        if !file.path().is_absolute() {
            refuse!(
                file,
                "a zip file can only be written to a disk. Write it locally and upload it, or write a folder"
            );
        }
        if !file.is_zip_path() {
            refuse!(file, "this is not the name of a zip file. Give a name that ends in .ozx");
        }
        Ok(())
    }

    /// Starts the file under a temporary name, and overwrites what a killed run left under that name.
    pub fn create(location: &Location, comment: &str) -> Result<Self> {
        let folder = folder_of(location)?;
        folder.make_folder()?;
        let part = &folder.join(&format!(".{}.part", location.name()));
        let failed = |cause| Error::io(part, "write it", cause);
        let file =
            File::options().write(true).create(true).truncate(false).open(part.path()).map_err(failed)?;
        // `is_at` is false if the previous lock holder has just renamed the file to its final name.
        if matches!(file.try_lock(), Err(TryLockError::WouldBlock))
            || !is_at(&file, part.path()).unwrap_or(false)
        {
            return Err(busy_error(part));
        }
        file.set_len(0).map_err(failed)?;
        let file = NamedTempFile::from_parts(file, TempPath::try_from_path(part.path()).map_err(failed)?);
        let mut zip = ZipWriter::new(BufWriter::new(file));
        zip.set_comment(comment).map_err(|cause| failed(cause.into()))?;
        // Forces zip64 at any size.
        zip.set_raw_zip64_extensible_data_sector(Box::default());
        Ok(Self { zip, location: location.clone() })
    }

    /// Adds the file `from` as the entry `name`, and calls `advance` with the length of each piece.
    pub fn add(
        &mut self,
        name: &str,
        from: &Location,
        advance: &mut dyn FnMut(u64) -> Result<()>,
    ) -> Result<()> {
        let failed = |cause| Error::io(&self.location, "write it", cause);
        // A fixed time makes the output reproducible.
        let stored = SimpleFileOptions::default()
            .compression_method(CompressionMethod::STORE)
            .last_modified_time(DateTime::DEFAULT);
        self.zip.start_file(name, stored.large_file(true)).map_err(|cause| failed(cause.into()))?;
        read_in_pieces(from, |piece| {
            self.zip.write_all(piece).map_err(failed).and_then(|()| advance(piece.len() as u64))
        })
    }

    /// Syncs and renames the file, and returns its length. Keeps an existing file unless `replace` is set.
    pub fn finish(self, replace: bool) -> Result<u64> {
        let Self { zip, location } = self;
        let persist = || {
            let mut file = zip.finish()?.into_inner()?;
            flush(file.as_file())?;
            let len = file.stream_position()?;
            match replace {
                // On Windows, `persist` can't replace a file that is open.
                true => fs::rename(file.path(), location.path()).map(|()| file.disable_cleanup(true))?,
                false => drop(file.persist_noclobber(location.path())?),
            }
            Ok(len)
        };
        let len = persist().map_err(location.failed("write it"))?;
        folder_of(&location)?.sync().map(|()| len)
    }
}

/// Returns the parent folder in the local store. `Location::parent` would stay in the zip store.
fn folder_of(file: &Location) -> Result<Location> {
    Location::new(file.path().parent().unwrap_or(file.path()))
}

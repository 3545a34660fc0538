//! Writes a zip file atomically.

use std::fs::File;
use std::io::{BufWriter, Write};

use zip::write::{SimpleFileOptions, ZipWriter};
use zip::{CompressionMethod, DateTime, System};

use crate::base::{Result, refuse};
use crate::storage::location::Location;
use crate::storage::part_file::PartFile;
use crate::storage::read::read_in_pieces;

/// An uncompressed zip file being written. Dropping it unfinished discards it.
pub(crate) struct ZipFile {
    zip: ZipWriter<BufWriter<File>>,
    file: PartFile,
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

    pub fn create(location: &Location, comment: &str) -> Result<Self> {
        let file = PartFile::create(location)?;
        let mut zip = ZipWriter::new(BufWriter::new(file.stream()?));
        zip.set_comment(comment).map_err(|cause| file.failed(cause.into()))?;
        // Forces zip64 at any size.
        zip.set_raw_zip64_extensible_data_sector(Box::default());
        Ok(Self { zip, file })
    }

    /// Adds the file `from` as the entry `name`, and calls `advance` with the length of each piece.
    pub fn add(
        &mut self,
        name: &str,
        from: &Location,
        advance: &mut dyn FnMut(u64) -> Result<()>,
    ) -> Result<()> {
        let failed = |cause| self.file.failed(cause);
        // A fixed time and system make the output reproducible.
        let stored = SimpleFileOptions::default()
            .system(System::Unix)
            .compression_method(CompressionMethod::STORE)
            .last_modified_time(DateTime::DEFAULT);
        self.zip.start_file(name, stored.large_file(true)).map_err(|cause| failed(cause.into()))?;
        read_in_pieces(from, |piece| {
            self.zip.write_all(piece).map_err(failed).and_then(|()| advance(piece.len() as u64))
        })
    }

    /// Syncs and renames the file, and returns its length. Keeps an existing file unless `replace` is set.
    pub fn finish(self, replace: bool) -> Result<u64> {
        let Self { zip, file } = self;
        zip.finish()
            .map_err(Into::into)
            .and_then(|mut end| end.flush())
            .map_err(|cause| file.failed(cause))?;
        file.finish(replace, true)
    }
}

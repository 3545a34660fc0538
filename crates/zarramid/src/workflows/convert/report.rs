//! What became of each dataset of a conversion, and the CSV file that lists it.

use std::fmt;
use std::path::PathBuf;

use crate::base::{DType, Error, ErrorKind, Result, refuse};
use crate::storage::{Location, PartFile};
use crate::zarr::spreadsheet_text;

const COLUMNS: [&str; 7] = ["source", "dest", "status", "axes", "shape", "dtype", "message"];

/// Whether a dataset was converted. It displays as its name in lower case.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ConversionStatus {
    /// This run wrote it, or finished it.
    Converted,
    /// An earlier run had finished it.
    Skipped,
    /// It is not converted, and the message says why.
    Failed,
}

impl fmt::Display for ConversionStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["converted", "skipped", "failed"][*self as usize])
    }
}

/// The axes of an image as letters, its shape and its type.
pub(super) type StoredPixels = (String, Vec<usize>, DType);

/// What became of one dataset.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Conversion {
    /// The file or folder.
    pub source: PathBuf,
    /// The OME-Zarr that it is converted into.
    pub destination: PathBuf,
    /// The outcome.
    pub status: ConversionStatus,
    /// The axes of the stored image as letters, its shape and its type. Of several images, these are the first one's.
    pub pixels: Option<StoredPixels>,
    /// Why it failed, or else how many images it has and any notices.
    pub message: String,
}

impl Conversion {
    fn cells(&self) -> [String; 7] {
        let (axes, shape, dtype) =
            self.pixels.as_ref().map_or_else(Default::default, |(axes, shape, dtype)| {
                (
                    axes.clone(),
                    Vec::from_iter(shape.iter().map(usize::to_string)).join(" x "),
                    dtype.to_string(),
                )
            });
        let [source, destination] = [&self.source, &self.destination].map(|path| {
            let chunks = path.as_os_str().as_encoded_bytes().utf8_chunks();
            chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
        });
        [source, destination, self.status.to_string(), axes, shape, dtype, self.message.clone()]
    }
}

/// Returns one line of CSV.
fn line(cells: [impl AsRef<str>; 7]) -> Vec<u8> {
    (cells.map(|cell| spreadsheet_text(cell.as_ref())).join(",") + "\n").into()
}

/// A CSV file that gets a row as soon as each dataset is done.
pub(super) struct ReportFile {
    file: Location,
    sync: bool,
}

impl ReportFile {
    /// Checks the path. An earlier report is replaced if `replaces` is set, and no other file ever is.
    pub fn new(file: Location, replaces: bool, sync: bool) -> Result<Self> {
        if file.local_path().is_none() || !file.name().to_ascii_lowercase().ends_with(".csv") {
            refuse!(file, "the report is a CSV file on a disk. Give a path such as report.csv");
        }
        let Some(old) = file.open()? else { return Ok(Self { file, sync }) };
        let header = line(COLUMNS);
        let mut start = vec![0; header.len()];
        let remedy = match old.read_at(0, &mut start).is_ok() && start == header {
            true if replaces => return Ok(Self { file, sync }),
            true => "Go on with resume, or choose another path",
            false => "It is not a report, and so is not replaced. Choose another path",
        };
        Err(Error::new(ErrorKind::Exists, format!("a file is already there. {remedy}")).at(file))
    }

    /// Replaces the file with one that has these rows.
    pub fn write(&self, rows: &[Conversion]) -> Result<()> {
        let lines = [line(COLUMNS)].into_iter().chain(rows.iter().map(|row| line(row.cells())));
        let file = PartFile::create(&self.file)?;
        file.write_at(0, &Vec::from_iter(lines.flatten()))?;
        file.finish(true, self.sync).map(drop)
    }

    pub fn append(&self, row: &Conversion) -> Result<()> {
        self.file.append(&line(row.cells()))
    }
}

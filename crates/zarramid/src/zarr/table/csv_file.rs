//! Reading and writing the CSV file of a table.

use std::io::Read;

use csv::ByteRecord;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::cells::invalid;
use crate::base::{Error, Result};
use crate::storage::Location;

pub(super) const CSV_FILE: &str = "table.csv";

/// The rows of a CSV file, the header first.
pub(super) struct CsvFile {
    /// Cells are kept as bytes, so that a file that isn't UTF-8 is written back unchanged.
    pub rows: Vec<ByteRecord>,
    pub separator: u8,
}

impl CsvFile {
    /// Reads `file` if it exists, and detects whether `,`, `;` or tab is the separator.
    pub fn read(file: &Location) -> Result<Option<Self>> {
        let Some(opened) = file.open()? else { return Ok(None) };
        let mut decoded =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(opened.into_stream());
        let mut text = Vec::new();
        decoded.read_to_end(&mut text).map_err(|cause| Error::io(file, "read it", cause))?;
        let sniffed = csv_nose::Sniffer::new().sniff_bytes(&text).map(|found| found.dialect.delimiter);
        let separator = sniffed.ok().filter(|separator| b";\t".contains(separator)).unwrap_or(b',');
        let reader = csv::ReaderBuilder::new().delimiter(separator).has_headers(false).from_reader(&*text);
        let rows =
            reader.into_byte_records().collect::<csv::Result<_>>().map_err(|cause| invalid(file, cause))?;
        Ok(Some(Self { rows, separator }))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut writer = csv::WriterBuilder::new().delimiter(self.separator).from_writer(Vec::new());
        let written = self.rows.iter().try_for_each(|row| writer.write_record(row));
        written
            .ok()
            .and_then(|()| writer.into_inner().ok())
            .expect("all rows are equally long, and memory takes any bytes")
    }
}

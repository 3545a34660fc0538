//! A table in the forms that users take away: a CSV or Parquet file, and HTML for a notebook.

use std::fmt::Write as _;
use std::io::{self, BufWriter, Write};

use quick_xml::escape::escape;

use super::columns::Table;
use super::parquet_file;
use super::values::TableCell;
use crate::base::{Error, ErrorKind, Result, Scalar, interrupt, refuse};
use crate::storage::{Address, Location, PartFile};

const SHOWN_ROWS: usize = 10;
const SHOWN_COLUMNS: usize = 60;
const ROWS_BETWEEN_POLLS: usize = 1 << 14;

/// Returns `text` as a quoted cell of a CSV file. What a spreadsheet would take for a formula gets an apostrophe.
///
/// Without the quotes, a spreadsheet that expects semicolons would begin a new cell at one.
pub(crate) fn spreadsheet_text(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    format!("\"{}{}\"", if is_formula { "'" } else { "" }, text.replace('"', "\"\""))
}

/// A CSV or Parquet file that a [`Table`] can be written to. Make it before any long work, to know that early.
pub struct TableFile {
    location: Location,
    file: PartFile,
    is_csv: bool,
    overwrite: bool,
}

impl TableFile {
    /// Checks `path`, whose ending chooses the format. An existing file is refused unless `overwrite` is set.
    pub fn new(path: impl Into<Address>, overwrite: bool) -> Result<Self> {
        let location = Location::new(path)?;
        let name = location.name().to_ascii_lowercase();
        if location.local_path().is_none() || !(name.ends_with(".csv") || name.ends_with(".parquet")) {
            refuse!(
                location,
                "a table is saved as a file on a disk. Give a path that ends in .csv or .parquet"
            );
        }
        if location.exists()? && !(overwrite && location.is_file()?) {
            let problem =
                "it exists already. Choose another path, or set overwrite (--overwrite) to replace a file";
            return Err(Error::new(ErrorKind::Exists, problem).at(location));
        }
        Ok(Self { file: PartFile::create(&location)?, location, is_csv: name.ends_with(".csv"), overwrite })
    }

    /// Writes `table`. The file appears whole or not at all.
    pub fn write(self, table: &Table) -> Result<()> {
        let (stream, failed) = (self.file.stream()?, |cause| Error::io(&self.location, "write it", cause));
        if self.is_csv {
            let mut stream = BufWriter::new(stream);
            table.write_csv(|lines| stream.write_all(lines.as_bytes()).map_err(failed))?;
            stream.flush().map_err(failed)?;
        } else {
            parquet_file::write(table, stream).map_err(|cause| failed(io::Error::other(cause)))?;
        }
        self.file.finish(self.overwrite, true).map(drop)
    }
}

impl Table {
    /// Passes the table to `write` as CSV, some whole lines at a time. Text is quoted, and a missing number is empty.
    pub fn write_csv(&self, mut write: impl FnMut(&str) -> Result<()>) -> Result<()> {
        let mut lines =
            Vec::from_iter(self.columns.iter().map(|(name, _)| spreadsheet_text(name))).join(",") + "\n";
        for row in 0..self.rows() {
            for (number, (_, values)) in self.columns.iter().enumerate() {
                lines.extend((number > 0).then_some(','));
                match values.cell(row) {
                    TableCell::Text(text) => lines += &spreadsheet_text(text),
                    // Readers would skip a row without any value.
                    _ if number == 0 && self.columns.iter().all(|(_, it)| it.cell(row).is_missing()) => {
                        lines += "NaN"
                    }
                    cell => _ = write!(lines, "{cell}"),
                }
            }
            lines.push('\n');
            if row % ROWS_BETWEEN_POLLS == ROWS_BETWEEN_POLLS - 1 {
                interrupt::check().and_then(|()| write(&std::mem::take(&mut lines)))?;
            }
        }
        if lines.is_empty() { Ok(()) } else { write(&lines) }
    }

    /// Returns HTML with the first rows. All text from the table is escaped.
    pub fn to_html(&self) -> String {
        let columns = self.columns.iter().take(SHOWN_COLUMNS);
        let header = String::from_iter(columns.clone().map(|(name, _)| format!("<th>{}</th>", escape(name))));
        let cell = |cell: TableCell| match cell {
            TableCell::Number(Scalar::Float(value)) => format!("<td>{}</td>", value as f32),
            _ => format!("<td>{}</td>", escape(cell.to_string())),
        };
        let row = |row| {
            format!("<tr>{}</tr>", String::from_iter(columns.clone().map(|(_, it)| cell(it.cell(row)))))
        };
        // The classes stop notebooks from typesetting text between dollar signs as maths.
        format!(
            "<div class=\"tex2jax_ignore mathjax_ignore\" style=\"overflow-x:auto\"><table><tr>{header}</tr>{}</table>\
             <p>{} rows × {} columns</p></div>",
            String::from_iter((0..self.rows().min(SHOWN_ROWS)).map(row)),
            self.rows(),
            self.columns.len()
        )
    }
}

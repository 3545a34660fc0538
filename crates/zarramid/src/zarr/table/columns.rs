//! Reading a table's columns from ngio's CSV, AnnData and JSON backends.

use std::collections::HashMap;

use serde_json::Value;

use super::anndata;
use super::cells::{Cells, invalid, is_coordinate};
use super::csv_file::{CSV_FILE, CsvFile};
use crate::base::{Error, Result};
use crate::storage::Location;
use crate::zarr::node::Node;

pub(super) struct Columns {
    pub location: Location,
    /// The row names.
    pub names: Vec<String>,
    cells: HashMap<String, Vec<String>>,
}

impl Columns {
    /// Reads the row names, and at least the coordinate columns.
    pub fn read(table: &Location) -> Result<Self> {
        let (location, cells) = read_cells(table, is_coordinate)?;
        let rows = cells.first().map_or(0, |(_, cells)| cells.len());
        let key = Node::read(table)?.and_then(|node| node.attributes.get("index_key").cloned());
        let stated = cells.iter().find(|(column, _)| key.as_ref().is_some_and(|key| key == column));
        let names = match stated.or(cells.first().filter(|(column, _)| !is_coordinate(column))) {
            Some((_, names)) => names.clone(),
            None => (0..rows).map(|row| row.to_string()).collect(),
        };
        Ok(Self { location, names, cells: cells.into_iter().collect() })
    }

    pub fn has(&self, column: &str) -> bool {
        self.cells.contains_key(column)
    }

    /// Parses a cell as a number. Returns `None` if the cell is empty.
    pub fn number(&self, column: &str, row: usize) -> Result<Option<f64>> {
        let missing = || invalid(&self.location, format_args!("it has no column {column}"));
        let text = &self.cells.get(column).ok_or_else(missing)?[row];
        match text.parse::<f64>() {
            Ok(number) if number.is_finite() => Ok(Some(number)),
            _ if matches!(text.as_str(), "" | "NaN" | "nan" | "null") => Ok(None),
            _ => Err(invalid(
                &self.location,
                format_args!("in row {}, {column} is {text:?}, not a number", row + 1),
            )),
        }
    }
}

pub(super) fn read_all_cells(table: &Location) -> Result<Cells> {
    read_cells(table, |_| true).map(|(_, cells)| cells)
}

/// Reads at least the row names and the `wanted` columns. Also returns where they are stored.
fn read_cells(table: &Location, wanted: fn(&str) -> bool) -> Result<(Location, Cells)> {
    let csv = table.join(CSV_FILE);
    let (location, cells) = if let Some(file) = CsvFile::read(&csv)? {
        (csv, from_csv(&file))
    } else if let Some(rows) = Node::read(&table.join("obs"))? {
        (table.clone(), anndata::read(table, &rows, wanted)?)
    } else if let Some(json) = Node::read(&table.join("table"))? {
        (table.clone(), from_json(json))
    } else {
        let problem = "this table has no table.csv, and is not in AnnData or JSON form. Restore that \
                       file, or save the table with ngio's backend=\"csv\"";
        return Err(Error::format(table, problem));
    };
    let rows = cells.first().map_or(0, |(_, cells)| cells.len());
    if let Some((column, _)) = cells.iter().find(|(_, cells)| cells.len() != rows) {
        return Err(invalid(&location, format_args!("its column {column:?} does not have {rows} rows")));
    }
    Ok((location, cells))
}

fn from_json(group: Node) -> Cells {
    let text = |cell: &Value| cell.as_str().map_or_else(|| cell.to_string(), String::from);
    let column = |(name, cells): (String, Value)| Some((name, cells.as_array()?.iter().map(text).collect()));
    group.attributes.into_iter().filter_map(column).collect()
}

fn from_csv(file: &CsvFile) -> Cells {
    let Some((header, rows)) = file.rows.split_first() else { return Cells::new() };
    let text = |cell: &[u8]| String::from_utf8_lossy(cell.trim_ascii()).into_owned();
    let column = |(at, name)| (text(name), rows.iter().map(|row| text(&row[at])).collect());
    header.iter().enumerate().map(column).collect()
}

//! Reads a stored table from any of ngio's back ends.

use serde_json::Value;

use super::anndata;
use super::columns::Table;
use super::csv_file::{CSV_FILE, CsvFile};
use super::kind::{ColumnChoice, LABEL, TableInfo, invalid};
use super::parquet_file::{PARQUET_FILE, ParquetFile};
use super::values::{ColumnValues, TableCell};
use crate::base::{Error, Result};
use crate::storage::{Address, Location};
use crate::zarr::node::Node;

/// How a table is stored.
pub(super) enum TableBackend {
    Csv(CsvFile),
    Parquet(ParquetFile),
    /// With its group `obs`.
    AnnData(Node),
    /// With the group whose attributes are the columns.
    Json(Node),
}

impl TableBackend {
    pub fn find(table: &Location) -> Result<Option<Self>> {
        let readers: [&dyn Fn() -> Result<Option<Self>>; 4] = [
            &|| Ok(CsvFile::read(&table.join(CSV_FILE))?.map(Self::Csv)),
            &|| Ok(ParquetFile::read(&table.join(PARQUET_FILE))?.map(Self::Parquet)),
            &|| Ok(Node::read(&table.join("obs"))?.map(Self::AnnData)),
            &|| Ok(Node::read(&table.join("table"))?.map(Self::Json)),
        ];
        let mut denial = None;
        for read in readers {
            match read() {
                Ok(None) => {}
                Err(error) if table.may_hide_absence(&error) => {
                    denial.get_or_insert(error);
                }
                result => return result,
            }
        }
        denial.map_or(Ok(None), Err)
    }

    pub fn open(table: &Location) -> Result<Self> {
        let problem = "this table has no table.csv or table.parquet, and is not in AnnData or JSON form. Restore its file";
        Self::find(table)?.ok_or_else(|| Error::format(table, problem))
    }

    pub fn read(&self, table: &Location, choice: ColumnChoice) -> Result<Table> {
        let columns = match self {
            Self::Csv(file) => file.columns(choice)?,
            Self::Parquet(file) => file.columns(choice)?,
            Self::AnnData(rows) => anndata::read(table, rows, choice)?,
            Self::Json(group) => group.attributes.iter().filter_map(json_column).collect(),
        };
        let mut read = Table::new(columns).map_err(|error| Error::format(table, error))?;
        // AnnData stores ids as text, and a spreadsheet may have made floats of them.
        let stated = choice.info.index.as_deref().filter(|_| choice.info.has_integer_index == Some(true));
        let name = stated.or(choice.info.labels.as_ref().map(|_| LABEL)).filter(|_| !choice.only_rois);
        if let Some(ids) = name.and_then(|name| read.column_mut(name)).filter(|ids| !ids.is_integer()) {
            match (ids.to_integers(), stated) {
                (Ok(integers), _) => *ids = integers,
                (Err(row), Some(name)) => {
                    let cell = ids.cell(row).to_string();
                    return Err(invalid(
                        table,
                        format_args!("in row {}, {name} is {cell:?}, which is no id", row + 1),
                    ));
                }
                (Err(_), None) => {}
            }
        }
        Ok(read)
    }
}

fn json_column((name, cells): (&String, &Value)) -> Option<(String, ColumnValues)> {
    let cells = cells.as_array()?;
    let nested =
        Vec::from_iter(cells.iter().map(|it| (it.is_array() || it.is_object()).then(|| it.to_string())));
    // JSON has no words for these, so the parser has quoted them.
    let is_float = |text: &str| matches!(text, "NaN" | "Infinity" | "-Infinity");
    let has_text = cells.iter().filter_map(Value::as_str).any(|text| !is_float(text));
    let cell = |row: usize| match &cells[row] {
        Value::String(text) if text == "NaN" => TableCell::Missing,
        Value::String(text) if !has_text => TableCell::float(text.parse().unwrap_or(f64::NAN)),
        Value::Null => TableCell::Missing,
        Value::Bool(value) => TableCell::Bool(*value),
        Value::Number(number) => number
            .as_i128()
            .map_or_else(|| TableCell::float(number.as_f64().unwrap_or(f64::NAN)), TableCell::int),
        other => TableCell::Text(other.as_str().or(nested[row].as_deref()).unwrap_or_default()),
    };
    Some((name.clone(), ColumnValues::of((0..cells.len()).map(cell))))
}

/// Reads all columns of the table in the group `table`.
pub(crate) fn read_table(table: &Location) -> Result<Table> {
    TableBackend::open(table)?.read(table, ColumnChoice { info: &TableInfo::read(table)?, only_rois: false })
}

impl Table {
    /// Reads a CSV or Parquet file, such as one that a spreadsheet has saved.
    pub fn read(path: impl Into<Address>) -> Result<Self> {
        let (file, info) = (&Location::new(path)?, &TableInfo::default());
        let backend = match file.name().to_ascii_lowercase().ends_with(".parquet") {
            true => ParquetFile::read(file)?.map(TableBackend::Parquet),
            false => CsvFile::read(file)?.map(TableBackend::Csv),
        };
        backend.ok_or_else(|| Error::not_found(file))?.read(file, ColumnChoice { info, only_rois: false })
    }
}

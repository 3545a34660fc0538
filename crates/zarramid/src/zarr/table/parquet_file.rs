//! Reads and writes Parquet files.

use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use parquet::basic::{Compression, ConvertedType, LogicalType, Repetition, Type as Physical, ZstdLevel};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::SerializedFileWriter;
use parquet::record::Field;
use parquet::schema::types::{Type, TypePtr};

use super::columns::Table;
use super::kind::{ColumnChoice, MAX_CELLS, invalid};
use super::values::{ColumnValues, TableCell};
use crate::base::{Error, Result, catch_panic, require_address_space};
use crate::storage::Location;

pub(super) const PARQUET_FILE: &str = "table.parquet";
const ROWS_IN_GROUP: usize = 1 << 20;

pub(super) struct ParquetFile {
    pub location: Location,
    reader: Box<SerializedFileReader<Bytes>>,
}

/// Runs `parse`, and reports its failure as damage of `file`.
fn parsed<T>(file: &Location, parse: impl FnOnce() -> ParquetResult<T>) -> Result<T> {
    let result = catch_panic(parse).and_then(|result| result.map_err(|cause| cause.to_string()));
    result.map_err(|problem| Error::damaged(file, format_args!("it can't be read as Parquet ({problem})")))
}

/// Whether a column holds numbers, bools or text, and no dates, decimals or lists.
fn is_plain(field: &Type) -> bool {
    use ConvertedType::{ENUM, INT_8, INT_16, INT_32, INT_64, NONE, UINT_8, UINT_16, UINT_32, UINT_64, UTF8};
    let info = field.get_basic_info();
    field.is_primitive()
        && info.repetition() != Repetition::REPEATED
        && !matches!(field.get_physical_type(), Physical::INT96 | Physical::FIXED_LEN_BYTE_ARRAY)
        && match info.converted_type() {
            NONE if field.get_physical_type() == Physical::BYTE_ARRAY => false,
            NONE => matches!(info.logical_type_ref(), None | Some(LogicalType::Unknown)),
            UTF8 | ENUM | INT_8 | INT_16 | INT_32 | INT_64 | UINT_8 | UINT_16 | UINT_32 | UINT_64 => true,
            _ => false,
        }
}

impl ParquetFile {
    /// Opens `file` if it exists.
    pub fn read(file: &Location) -> Result<Option<Self>> {
        let Some(bytes) = file.read()? else { return Ok(None) };
        let reader = Box::new(parsed(file, || SerializedFileReader::new(Bytes::from(bytes)))?);
        let groups = reader.metadata().row_groups().iter();
        let cells =
            groups.map(|it| it.num_rows().unsigned_abs() as u128 * it.num_columns() as u128).sum::<u128>();
        if cells > MAX_CELLS as u128 {
            return Err(invalid(file, format_args!("it has more than {MAX_CELLS} values")));
        }
        Ok(Some(Self { location: file.clone(), reader }))
    }

    fn fields(&self) -> &[TypePtr] {
        self.reader.metadata().file_metadata().schema().get_fields()
    }

    /// Returns a column that is read as text although it holds something else, such as dates.
    pub fn converted_column(&self) -> Option<&str> {
        self.fields().iter().find(|field| !is_plain(field)).map(|field| field.name())
    }

    pub fn columns(&self, choice: ColumnChoice) -> Result<Vec<(String, ColumnValues)>> {
        let chosen =
            self.fields().iter().enumerate().filter(|(number, field)| choice.takes(*number, field.name()));
        let column = |(number, field): (usize, &TypePtr)| {
            let values = if is_plain(field) { self.plain_column(number) } else { self.other_column(field) };
            Ok((field.name().into(), values?))
        };
        parsed(&self.location, || chosen.map(column).collect())
    }

    fn plain_column(&self, field: usize) -> ParquetResult<ColumnValues> {
        let schema = self.reader.metadata().file_metadata().schema_descr();
        let leaf = (0..schema.num_columns())
            .find(|&leaf| schema.get_column_root_idx(leaf) == field)
            .unwrap_or(field);
        let is_unsigned =
            matches!(schema.column(leaf).converted_type(), ConvertedType::UINT_32 | ConvertedType::UINT_64);
        let (groups, mut readers) = (self.reader.metadata().row_groups(), Vec::new());
        for (number, group) in groups.iter().enumerate() {
            readers.push((
                self.reader.get_row_group(number)?.get_column_reader(leaf)?,
                group.num_rows() as usize,
            ));
        }
        macro_rules! read_as {
            ($variant:ident, $cell:expr) => {{
                let typed = |(reader, rows)| {
                    if let ColumnReader::$variant(it) = reader { Some((it, rows)) } else { None }
                };
                read_cells(readers.into_iter().filter_map(typed), $cell)?
            }};
        }
        let values = match schema.column(leaf).physical_type() {
            Physical::BOOLEAN => read_as!(BoolColumnReader, |&it| TableCell::Bool(it)),
            Physical::INT32 if is_unsigned => read_as!(Int32ColumnReader, |&it| TableCell::int(it as u32)),
            Physical::INT32 => read_as!(Int32ColumnReader, |&it| TableCell::int(it)),
            Physical::INT64 if is_unsigned => read_as!(Int64ColumnReader, |&it| TableCell::int(it as u64)),
            Physical::INT64 => read_as!(Int64ColumnReader, |&it| TableCell::int(it)),
            Physical::FLOAT => read_as!(FloatColumnReader, |&it| TableCell::float(it.into())),
            Physical::DOUBLE => read_as!(DoubleColumnReader, |&it| TableCell::float(it)),
            _ => read_as!(ByteArrayColumnReader, |it| TableCell::Text(it.as_utf8().unwrap_or("\u{fffd}"))),
        };
        // Without a cell, only the file's own type says what the column holds.
        Ok(match schema.column(leaf).physical_type() {
            _ if !values.is_empty() => values,
            Physical::BOOLEAN => ColumnValues::Bool(Vec::new()),
            Physical::INT32 | Physical::INT64 => ColumnValues::Int(Vec::new()),
            Physical::BYTE_ARRAY => ColumnValues::Text(Vec::new()),
            _ => values,
        })
    }

    fn other_column(&self, field: &TypePtr) -> ParquetResult<ColumnValues> {
        let root = self.reader.metadata().file_metadata().schema().name();
        let projection = Type::group_type_builder(root).with_fields(vec![field.clone()]).build()?;
        let is_time = matches!(field.get_basic_info().logical_type_ref(), Some(LogicalType::Timestamp(_)));
        let mut values = ColumnValues::Float(Vec::new());
        for row in self.reader.get_row_iter(Some(projection))? {
            match row?.into_columns().pop().map_or(Field::Null, |(_, value)| value) {
                Field::Null => values.push(TableCell::Missing),
                Field::Float16(value) => values.push(TableCell::float(value.into())),
                Field::Long(nanoseconds @ 0..) if is_time => {
                    let time =
                        humantime::format_rfc3339(UNIX_EPOCH + Duration::from_nanos(nanoseconds as u64));
                    values.push(TableCell::Text(&time.to_string()))
                }
                other => values.push(TableCell::Text(&other.to_string())),
            }
        }
        Ok(values)
    }
}

/// Reads a column from the reader and the number of rows of each row group.
fn read_cells<T: DataType>(
    groups: impl Iterator<Item = (ColumnReaderImpl<T>, usize)>,
    cell: fn(&T::T) -> TableCell,
) -> ParquetResult<ColumnValues> {
    let (mut values, mut levels, mut rows) = (Vec::new(), Vec::new(), 0);
    for (mut reader, count) in groups {
        if reader.read_records(count, Some(&mut levels), None, &mut values)?.0 != count {
            return Err(ParquetError::EOF("a column lacks some rows".into()));
        }
        rows += count;
    }
    // Only the values that aren't null are stored. A column without nulls has no levels.
    let cells = (0..rows).scan(values.iter(), |values, row| match levels.get(row) {
        Some(0) => Some(TableCell::Missing),
        _ => values.next().map(cell),
    });
    Ok(ColumnValues::of(cells))
}

pub(super) fn write(table: &Table, file: impl Write + Send) -> ParquetResult<()> {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_dictionary_enabled(false);
    let mut fields = Vec::new();
    for (name, values) in &table.columns {
        let (physical, logical) = match values {
            ColumnValues::Bool(_) => (Physical::BOOLEAN, None),
            ColumnValues::Int(_) => (Physical::INT64, None),
            ColumnValues::UInt(_) => (Physical::INT64, Some(LogicalType::integer(64, false))),
            ColumnValues::Float(_) => (Physical::DOUBLE, None),
            ColumnValues::Text(_) => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        };
        properties =
            properties.set_column_dictionary_enabled(name.as_str().into(), physical == Physical::BYTE_ARRAY);
        let field = Type::primitive_type_builder(name, physical).with_repetition(Repetition::REQUIRED);
        fields.push(Arc::new(field.with_logical_type(logical).build()?));
    }
    let schema = Type::group_type_builder("schema").with_fields(fields).build()?;
    let mut writer = SerializedFileWriter::new(file, schema.into(), properties.build().into())?;
    for start in (0..table.rows()).step_by(ROWS_IN_GROUP) {
        let (mut group, rows) = (writer.next_row_group()?, start..table.rows().min(start + ROWS_IN_GROUP));
        for (_, values) in &table.columns {
            let (mut column, rows) =
                (group.next_column()?.expect("the schema has each column"), rows.clone());
            match values {
                ColumnValues::Bool(all) => column.typed::<BoolType>().write_batch(&all[rows], None, None),
                ColumnValues::Int(all) => column.typed::<Int64Type>().write_batch(&all[rows], None, None),
                ColumnValues::UInt(all) => {
                    column.typed::<Int64Type>().write_batch(bytemuck::cast_slice(&all[rows]), None, None)
                }
                ColumnValues::Float(all) => column.typed::<DoubleType>().write_batch(&all[rows], None, None),
                ColumnValues::Text(all) => {
                    let texts = Vec::from_iter(all[rows].iter().map(|text| ByteArray::from(&**text)));
                    column.typed::<ByteArrayType>().write_batch(&texts, None, None)
                }
            }?;
            column.close()?;
        }
        group.close()?;
    }
    writer.close().map(drop)
}

pub(super) fn to_bytes(table: &Table) -> Vec<u8> {
    require_address_space(table.rows() * table.columns.len() * 2 * size_of::<f64>());
    let mut bytes = Vec::new();
    write(table, &mut bytes).expect("memory takes any bytes");
    bytes
}

//! AnnData tables. Floats are in the matrix `X`, whose columns `var` names. Other columns are in `obs`.

use super::kind::{ColumnChoice, FIELD_INDEX, MAX_CELLS, invalid};
use super::values::{ColumnValues, TableCell};
use crate::base::{Buffer, Grid, Region, Result, volume};
use crate::storage::{DOCUMENTS, Location};
use crate::zarr::array::{ChunkReader, StoredArray, TextArray};
use crate::zarr::node::Node;

/// Far more than the number of objects in any image.
const MAX_ROWS: usize = 1 << 24;
/// AnnData's name for an index that has none.
const UNNAMED: &str = "_index";

/// Reads the row names, followed by the chosen columns. `rows` is the group `obs`.
pub(super) fn read(
    table: &Location,
    rows: &Node,
    choice: ColumnChoice,
) -> Result<Vec<(String, ColumnValues)>> {
    let ((index, row_names), mut columns) = (read_index(rows)?, Vec::new());
    let ordered = serde_json::from_value(rows.attributes.get("column-order").cloned().unwrap_or_default());
    let listed = || rows.location.list_if_possible().map(Option::unwrap_or_default);
    let names: Vec<String> = ordered.or_else(|_| listed())?;
    for name in names.into_iter().filter(|name| choice.takes(1, name)) {
        if name != index && !DOCUMENTS.contains(&name.as_str()) {
            columns.push((name.clone(), read_column(&rows.location.descend(&name)?)?));
        }
    }
    columns.extend(read_matrix(table, row_names.len(), choice)?);

    // Fractal's older ROI tables don't state their index.
    let usual = (choice.info.kind.as_deref() == Some("roi_table")).then(|| FIELD_INDEX.into());
    let stated =
        choice.info.index.clone().or(usual).filter(|stated| columns.iter().all(|(name, _)| name != stated));
    let are_numbers = || row_names.cells().enumerate().all(|(row, name)| name.to_string() == row.to_string());
    let name = match stated {
        _ if index != UNNAMED => Some(index),
        None if are_numbers() && !choice.only_rois => None,
        stated => stated.or(Some(index)),
    };
    Ok(name.map(|name| (name, row_names)).into_iter().chain(columns).collect())
}

/// Reads the chosen columns of `X`, which has so many `rows`.
fn read_matrix(table: &Location, rows: usize, choice: ColumnChoice) -> Result<Vec<(String, ColumnValues)>> {
    let (names, mut columns, mut buffer) = (column_names(table)?, Vec::new(), Buffer::default());
    if !names.iter().any(|name| choice.takes(1, name)) {
        return Ok(columns);
    }
    let matrix = Node::read(&table.join("X"))?.filter(|node| node.is_array).map(StoredArray::new);
    let matrix = matrix.transpose()?.filter(|matrix| *matrix.shape == [rows, names.len()]);
    let matrix =
        matrix.ok_or_else(|| invalid(table, "its X is not a dense matrix of its rows and columns"))?;
    if volume(&matrix.shape) > MAX_CELLS {
        return Err(invalid(table, format_args!("it has more than {MAX_CELLS} values")));
    }
    // The columns that share chunks are read together.
    for band in Grid::new(&matrix.shape[1..], &matrix.chunks[1..]).split(Region::whole(&matrix.shape[1..])) {
        let (range, size) = (band.range(0), matrix.dtype.size());
        let wanted = Vec::from_iter(range.clone().filter(|&at| choice.takes(1, &names[at])));
        if !wanted.is_empty() {
            gather(&matrix, &band.with_axis(0, 0..rows), &mut buffer)?;
        }
        for at in wanted {
            let cells = buffer.chunks(size).skip(at - range.start).step_by(range.len());
            columns.push((
                names[at].clone(),
                ColumnValues::of(cells.map(|it| TableCell::read(matrix.dtype, it))),
            ));
        }
    }
    Ok(columns)
}

/// Reads the name and the values of a data frame's index.
fn read_index(frame: &Node) -> Result<(String, ColumnValues)> {
    let name = frame.attributes.get(UNNAMED).and_then(|name| name.as_str()).unwrap_or(UNNAMED);
    Ok((name.into(), read_column(&frame.location.descend(name)?)?))
}

pub(super) fn column_names(table: &Location) -> Result<Vec<String>> {
    let index = Node::read(&table.join("var"))?.as_ref().map(read_index).transpose()?;
    Ok(index.iter().flat_map(|(_, names)| names.cells()).map(|name| name.to_string()).collect())
}

/// Returns the array of a column's values. A nullable column is a group that holds values and a mask.
pub(super) fn values_array(column: &Location) -> Result<Option<Node>> {
    let is_array = |node: &Node| node.is_array;
    Ok(Node::read(column)?.filter(is_array).or(Node::read(&column.join("values"))?.filter(is_array)))
}

fn read_column(column: &Location) -> Result<ColumnValues> {
    let unsupported = || invalid(column, "this column is not a plain list of numbers or strings");
    let list = |node: Option<Node>| {
        let node = node.filter(|node| node.is_array).ok_or_else(unsupported)?;
        if let Some(text) = TextArray::read(&node)? {
            return Ok(ColumnValues::Text(text.strings.into_iter().map(Into::into).collect()));
        }
        let (array, mut buffer) = (StoredArray::new(node)?, Buffer::default());
        match *array.shape {
            [..=MAX_ROWS] => gather(&array, &Region::whole(&array.shape), &mut buffer)?,
            _ => return Err(unsupported()),
        }
        Ok(ColumnValues::of(buffer.chunks(array.dtype.size()).map(|cell| TableCell::read(array.dtype, cell))))
    };
    let own = Node::read(column)?;
    if own.as_ref().is_some_and(|node| node.is_array) {
        return list(own);
    }
    if let Some(codes) = Node::read(&column.join("codes"))? {
        // A categorical column is a list of values, and for each row the number of one, or -1.
        let (codes, categories) = (list(Some(codes))?, list(values_array(&column.join("categories"))?)?);
        let value = |code: TableCell| match code.to_f64() {
            code if (0.0..categories.len() as f64).contains(&code) => categories.cell(code as usize),
            _ => TableCell::Missing,
        };
        return Ok(ColumnValues::of(codes.cells().map(value)));
    }
    let values = list(values_array(column)?)?;
    let Some(mask) = Node::read(&column.join("mask"))? else { return Ok(values) };
    let mask = list(Some(mask))?;
    let cells = values.cells().zip(mask.cells());
    Ok(ColumnValues::of(
        cells.map(|(cell, is_missing)| if is_missing.to_f64() == 0.0 { cell } else { TableCell::Missing }),
    ))
}

fn gather(array: &StoredArray, region: &Region, buffer: &mut Buffer) -> Result<()> {
    if region.is_empty() {
        Ok(())
    } else {
        ChunkReader::new(array).gather(region, buffer, || Ok(())).map(drop)
    }
}

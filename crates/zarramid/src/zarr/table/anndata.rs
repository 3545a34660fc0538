//! AnnData tables. Floats are in the matrix `X`, whose columns `var` names. Other columns are in `obs`.

use super::cells::{Cells, invalid};
use crate::base::{Buffer, Region, Result, Scalar};
use crate::storage::{DOCUMENTS, Location};
use crate::zarr::array::{ChunkReader, StoredArray, TextArray};
use crate::zarr::node::Node;

/// Far more than the number of objects in any image.
const MAX_ROWS: usize = 1 << 24;

/// Reads the row names, followed by the `wanted` columns. `rows` is the group `obs`.
pub(super) fn read(table: &Location, rows: &Node, wanted: fn(&str) -> bool) -> Result<Cells> {
    let mut cells = vec![read_index(rows)?];
    let ordered = serde_json::from_value(rows.attributes.get("column-order").cloned().unwrap_or_default());
    let listed =
        || rows.location.can_list().then(|| rows.location.list()).transpose().map(Option::unwrap_or_default);
    let names: Vec<String> = ordered.or_else(|_| listed())?;
    for name in names.into_iter().filter(|name| wanted(name)) {
        if name != cells[0].0 && !DOCUMENTS.contains(&name.as_str()) {
            cells.push((name.clone(), read_column(&rows.location.descend(&name)?)?));
        }
    }
    let names = column_names(table)?;
    let mut wanted = names.iter().enumerate().filter(|(_, name)| wanted(name)).peekable();
    if wanted.peek().is_some() {
        let matrix = Node::read(&table.join("X"))?.filter(|node| node.is_array).map(StoredArray::new);
        let matrix = matrix.transpose()?.filter(|matrix| *matrix.shape == [cells[0].1.len(), names.len()]);
        let matrix =
            matrix.ok_or_else(|| invalid(table, "its X is not a dense matrix of its rows and columns"))?;
        for (at, name) in wanted {
            cells.push((name.clone(), read_numbers(&matrix, &Region::new(&[0, at], &[matrix.shape[0], 1]))?));
        }
    }
    Ok(cells)
}

/// Reads the name and the values of a data frame's index.
fn read_index(frame: &Node) -> Result<(String, Vec<String>)> {
    let name = frame.attributes.get("_index").and_then(|name| name.as_str()).unwrap_or("_index");
    Ok((name.into(), read_column(&frame.location.descend(name)?)?))
}

pub(super) fn column_names(table: &Location) -> Result<Vec<String>> {
    Ok(Node::read(&table.join("var"))?.as_ref().map(read_index).transpose()?.unwrap_or_default().1)
}

/// Returns the array of a column's values. A nullable column is a group that holds values and a mask.
pub(super) fn values_array(column: &Location) -> Result<Option<Node>> {
    let is_array = |node: &Node| node.is_array;
    Ok(Node::read(column)?.filter(is_array).or(Node::read(&column.join("values"))?.filter(is_array)))
}

fn read_column(column: &Location) -> Result<Vec<String>> {
    let unsupported = || invalid(column, "this column is not a plain list of numbers or strings");
    let Some(node) = values_array(column)? else {
        // A categorical column is a list of values, and for each row the number of one, or -1.
        Node::read(&column.join("codes"))?.ok_or_else(unsupported)?;
        let categories = read_column(&column.join("categories"))?;
        let value = |code: String| code.parse().ok().and_then(|code: usize| categories.get(code).cloned());
        return Ok(read_column(&column.join("codes"))?
            .into_iter()
            .map(|code| value(code).unwrap_or_default())
            .collect());
    };
    if let Some(text) = TextArray::read(&node)? {
        return Ok(text.strings);
    }
    let array = StoredArray::new(node)?;
    match *array.shape {
        [..=MAX_ROWS] => read_numbers(&array, &Region::whole(&array.shape)),
        _ => Err(unsupported()),
    }
}

fn read_numbers(array: &StoredArray, region: &Region) -> Result<Vec<String>> {
    let mut buffer = Buffer::default();
    if !region.is_empty() {
        ChunkReader::new(array).gather(region, &mut buffer, || Ok(()))?;
    }
    Ok(buffer.chunks(array.dtype.size()).map(|cell| Scalar::read(array.dtype, cell).to_string()).collect())
}

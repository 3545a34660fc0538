//! Tables in AnnData's form: floats in the matrix `X`, whose columns `var` names, and the rest in `obs`.

use super::cells::{Cells, invalid, is_coordinate};
use crate::base::{Buffer, Region, Result, Scalar};
use crate::storage::Location;
use crate::zarr::array::{ChunkReader, StoredArray, TextArray};
use crate::zarr::node::Node;

/// Far above the objects of any image.
const MAX_ROWS: usize = 1 << 24;

/// The names of the rows, then the columns that are coordinates. `rows` is the group `obs`.
pub(super) fn read(table: &Location, rows: &Node) -> Result<Cells> {
    let mut cells = vec![index(rows)?];
    let ordered = || serde_json::from_value(rows.attributes.get("column-order")?.clone()).ok();
    let names = if rows.location.can_list() { rows.location.list()? } else { ordered().unwrap_or_default() };
    for name in names.into_iter().filter(|name| is_coordinate(name)) {
        cells.push((name.clone(), list(&rows.location.join(&name))?));
    }
    let names = column_names(table)?;
    let mut wanted = names.iter().enumerate().filter(|(_, name)| is_coordinate(name)).peekable();
    if wanted.peek().is_some() {
        let matrix = Node::read(&table.join("X"))?.filter(|node| node.is_array).map(StoredArray::new);
        let matrix = matrix.transpose()?.filter(|matrix| *matrix.shape == [cells[0].1.len(), names.len()]);
        let matrix =
            matrix.ok_or_else(|| invalid(table, "its X is not a dense matrix of its rows and columns"))?;
        for (at, name) in wanted {
            cells.push((name.clone(), numbers(&matrix, &Region::new(&[0, at], &[matrix.shape[0], 1]))?));
        }
    }
    Ok(cells)
}

/// The name and the cells of a data frame's index.
fn index(frame: &Node) -> Result<(String, Vec<String>)> {
    let name = frame.attributes.get("_index").and_then(|name| name.as_str()).unwrap_or("_index");
    Ok((name.into(), list(&frame.location.descend(name)?)?))
}

/// The names of the columns of `X`.
pub(super) fn column_names(table: &Location) -> Result<Vec<String>> {
    Ok(Node::read(&table.join("var"))?.as_ref().map(index).transpose()?.unwrap_or_default().1)
}

/// The array that has a column's values. A column that may have gaps is a group of those and a mask.
pub(super) fn plain_array(column: &Location) -> Result<Option<Node>> {
    let is_array = |node: &Node| node.is_array;
    Ok(Node::read(column)?.filter(is_array).or(Node::read(&column.join("values"))?.filter(is_array)))
}

fn list(column: &Location) -> Result<Vec<String>> {
    let unread = || invalid(column, "it is not a plain list of numbers or strings");
    let node = plain_array(column)?.ok_or_else(unread)?;
    if let Some(text) = TextArray::read(&node)? {
        return Ok(text.strings);
    }
    let array = StoredArray::new(node)?;
    match *array.shape {
        [..=MAX_ROWS] => numbers(&array, &Region::whole(&array.shape)),
        _ => Err(unread()),
    }
}

fn numbers(array: &StoredArray, region: &Region) -> Result<Vec<String>> {
    let mut buffer = Buffer::default();
    if !region.is_empty() {
        ChunkReader::new(array).gather(region, &mut buffer, || Ok(()))?;
    }
    Ok(buffer.chunks(array.dtype.size()).map(|cell| Scalar::read(array.dtype, cell).to_string()).collect())
}

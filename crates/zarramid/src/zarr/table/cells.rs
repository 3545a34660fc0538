//! A table's cells as text, independent of how the table is stored.

use std::fmt::Display;

use crate::base::Error;
use crate::storage::Location;

/// The name and the cells of each column, in the table's order.
pub(super) type Cells = Vec<(String, Vec<String>)>;

/// Whether a column holds the start or the length of a region.
pub(super) fn is_coordinate(column: &str) -> bool {
    column.ends_with("_micrometer") || column.ends_with("t_second")
}

pub(super) fn invalid(table: &Location, problem: impl Display) -> Error {
    Error::format(table, format_args!("{problem}. Correct the table"))
}

//! The cells of a table as text, whichever way it is stored.

use std::fmt::Display;

use crate::base::Error;
use crate::storage::Location;

/// Each column's cells, as text, in the order of the table.
pub(super) type Cells = Vec<(String, Vec<String>)>;

/// Whether a column says where a region is.
pub(super) fn is_coordinate(column: &str) -> bool {
    column.ends_with("_micrometer") || column.ends_with("t_second")
}

pub(super) fn invalid(table: &Location, problem: impl Display) -> Error {
    Error::format(table, format_args!("{problem}. Correct the table"))
}

//! Files with the labels in their names: the parts, such as `003` or `DAPI`, that tell them apart.

use crate::storage::{Location, is_ignored};
use crate::zarr::AxisName;

/// What a part of a file's name stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum NameField {
    Series,
    Axis(AxisName),
    /// A number that orders the files along an axis whose name has to be guessed.
    Unnamed,
}

/// Files, each with one label for each of `keys`.
pub(super) struct LabelledFiles {
    pub(super) keys: Vec<NameField>,
    pub(super) files: Vec<(Location, Vec<String>)>,
    pub(super) notices: Vec<String>,
}

/// Checks whether folders and globs skip a file with this name.
pub(super) fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || is_ignored(name)
}

//! Files with the labels that their names give them.

use crate::storage::{Location, is_ignored};
use crate::zarr::AxisName;

/// What a part of a file's name stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum NameField {
    Series,
    Axis(AxisName),
    /// An order, along an axis that has to be guessed.
    Unnamed,
}

/// Files, each with a label for each key.
pub(super) struct LabelledFiles {
    pub(super) keys: Vec<NameField>,
    pub(super) files: Vec<(Location, Vec<String>)>,
    pub(super) notices: Vec<String>,
}

/// What a folder or a glob doesn't take in.
pub(super) fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || is_ignored(name)
}

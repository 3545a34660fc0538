//! The kinds of table that ngio defines, and the columns and attributes that make each.

use std::fmt::Display;

use serde_json::Value;

use crate::base::{Error, Result, if_usable};
use crate::storage::Location;
use crate::zarr::ngff::{LABELS, normalize_node_path};
use crate::zarr::node::{Attributes, Node};

/// The column with the ids of a label image's objects.
pub(crate) const LABEL: &str = "label";
/// The column with the names of regions.
pub(super) const FIELD_INDEX: &str = "FieldIndex";
/// The columns that every ROI table has.
pub(super) const AREA_COLUMNS: [&str; 4] =
    ["x_micrometer", "y_micrometer", "len_x_micrometer", "len_y_micrometer"];
/// The most values that a table may have. They take 16 GiB.
pub(super) const MAX_CELLS: usize = 1 << 31;

/// What a stored table says about itself.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableInfo {
    /// The table's name.
    pub name: String,
    /// ngio's name for its kind, such as `feature_table` or `roi_table`. Older tables have none.
    pub kind: Option<String>,
    /// The label image whose objects it describes.
    pub labels: Option<String>,
    /// The column that names the rows.
    pub(super) index: Option<String>,
    /// Whether those names are integers, if the table says.
    pub(super) has_integer_index: Option<bool>,
}

impl TableInfo {
    pub(crate) fn read(table: &Location) -> Result<Self> {
        let attributes =
            if_usable(Node::read(table))?.flatten().map(|node| node.attributes).unwrap_or_default();
        let text = |key: &str| attributes.get(key).and_then(Value::as_str).map(String::from);
        let region =
            attributes.get("region").and_then(|region| region["path"].as_str()).map(normalize_node_path);
        let labels =
            |path: &str| Some(path.trim_start_matches("../").strip_prefix(LABELS)?.strip_prefix('/')?.into());
        Ok(Self {
            name: table.name(),
            kind: text("type"),
            labels: region.as_deref().and_then(labels),
            index: text("index_key"),
            has_integer_index: text("index_type").map(|kind| kind == "int"),
        })
    }

    /// Returns `None` if the table doesn't state its kind.
    pub(super) fn has_rois(&self) -> Option<bool> {
        self.kind.as_ref().map(|kind| kind.ends_with("roi_table"))
    }
}

/// The columns of a table that are read.
#[derive(Clone, Copy)]
pub(super) struct ColumnChoice<'a> {
    pub info: &'a TableInfo,
    /// Whether only the names and the coordinates of regions are needed.
    pub only_rois: bool,
}

impl ColumnChoice<'_> {
    pub fn is_index(&self, name: &str) -> bool {
        self.info.index.as_deref() == Some(name)
    }

    /// Takes a column's position and its name.
    pub fn takes(&self, number: usize, name: &str) -> bool {
        !self.only_rois || number == 0 || is_coordinate(name) || self.is_index(name)
    }
}

/// Whether a column holds the start or the length of a region.
pub(super) fn is_coordinate(column: &str) -> bool {
    let start = column.strip_prefix("len_").unwrap_or(column);
    matches!(start, "x_micrometer" | "y_micrometer" | "z_micrometer" | "t_second")
}

pub(super) fn invalid(table: &Location, problem: impl Display) -> Error {
    Error::format(table, format_args!("{problem}. Correct the table"))
}

/// Returns the attributes of a table of `kind`, whose rows the column `index` names with values of a type.
pub(super) fn table_attributes(kind: &str, backend: &str, index: Option<(&str, &str)>) -> Attributes {
    let index = index.into_iter().flat_map(|(key, kind)| [("index_key", key), ("index_type", kind)]);
    let entries = [("type", kind), ("table_version", "1"), ("backend", backend)].into_iter().chain(index);
    entries.map(|(key, value)| (key.into(), value.into())).collect()
}

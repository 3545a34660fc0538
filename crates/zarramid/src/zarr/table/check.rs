//! Checks that a stored table can be read.

use super::kind::{ColumnChoice, TableInfo};
use super::rois::roi_ranges;
use super::stored::TableBackend;
use crate::base::Result;
use crate::storage::Location;
use crate::zarr::ngff::{Axis, AxisName};
use crate::zarr::node::Node;

/// Reads a table, and its regions if it has any. Returns `false` if it is stored in a form that zarramid doesn't know.
pub(crate) fn check_table(table: &Location) -> Result<bool> {
    let (info, backend) = (&TableInfo::read(table)?, TableBackend::find(table)?);
    let stated =
        Node::read(table)?.and_then(|node| Some(node.attributes.get("backend")?.as_str()?.to_owned()));
    let is_known =
        |name: String| ["csv", "parquet", "anndata", "json"].iter().any(|known| name.contains(known));
    let backend = match backend {
        None if !stated.is_some_and(is_known) => return Ok(false),
        backend => backend.map_or_else(|| TableBackend::open(table), Ok)?,
    };
    let read = backend.read(table, ColumnChoice { info, only_rois: false })?;
    if info.has_rois() == Some(true) {
        roi_ranges(table, info, &read, &AxisName::ALL.map(Axis::from))?;
    }
    Ok(true)
}

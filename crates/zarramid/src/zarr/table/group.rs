//! The `tables` group of an image: listing and removing its tables.

use serde_json::Value;

use super::kind::TableInfo;
use crate::base::Result;
use crate::storage::{EntryKind, Location};
use crate::zarr::ngff::TABLES;
use crate::zarr::node::{Group, Node, json_bytes};

/// The ROI table with a row for each field of a well.
pub(crate) const FIELD_TABLE: &str = "FOV_ROI_table";
/// The ROI table with a single row, [`WELL_ROW`], for the whole well.
pub(crate) const WELL_TABLE: &str = "well_ROI_table";
pub(crate) const WELL_ROW: &str = "well_1";

/// Returns the names of the existing tables, listed ones first.
pub(crate) fn table_names(owner: &Location) -> Result<Vec<String>> {
    let folder = owner.join(TABLES);
    let listed = Node::read_unless_emptied(&folder)?
        .and_then(|group| group.attributes.get(TABLES)?.as_array().cloned());
    let listed = listed.unwrap_or_default();
    let named = listed.iter().filter_map(Value::as_str).filter(|name| folder.descend(name).is_ok());
    let mut names = folder.list_if_possible()?.unwrap_or_else(|| named.map(String::from).collect());
    names.retain(|name| !name.starts_with('.'));
    names = folder.filter_by_kind(EntryKind::Folder, names)?;
    names.sort_by_key(|name| {
        listed.iter().position(|own| Value::as_str(own) == Some(name)).unwrap_or(usize::MAX)
    });
    Ok(names)
}

/// Whether `table` refers to the label image `labels`, as feature and masking tables do.
pub(crate) fn describes_labels(table: &Location, labels: &str) -> Result<bool> {
    Ok(TableInfo::read(table)?.labels.as_deref() == Some(labels))
}

/// Returns the `tables` group `existing` without `names` on its list.
pub(crate) fn without_tables(existing: &Node, names: &[String]) -> Group {
    let mut group = Group::based_on(Some(existing), existing.format);
    let listed = group.attributes.get_mut(TABLES).and_then(Value::as_array_mut);
    listed.into_iter().for_each(|listed| listed.retain(|name| !names.iter().any(|own| name == own)));
    group
}

/// Unlists and removes the named tables of `owner`.
pub(crate) fn remove_tables(
    owner: &Location,
    names: &[String],
    workspace: &Location,
    sync: bool,
) -> Result<()> {
    let folder = owner.join(TABLES);
    if let Some(node) = Node::read(&folder)? {
        for (name, document) in without_tables(&node, names).documents() {
            folder.join(name).write_durably(&json_bytes(&document), workspace, sync)?;
        }
    }
    names.iter().try_for_each(|name| folder.descend(name)?.remove())
}

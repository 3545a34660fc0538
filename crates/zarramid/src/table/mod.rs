//! The tables of an image, as ngio and Fractal store them: groups within `tables/`, which lists them.

mod anndata;
mod columns;
mod new;
mod rois;

use serde_json::Value;

use crate::error::Result;
use crate::ngff::TABLES;
use crate::store::{Kind, Location};
use crate::zarr::Node;
pub(crate) use new::{NewRoi, NewTable, Tables};
pub use rois::Roi;
pub(crate) use rois::{read_places, read_rois, roi_table_names};

/// The tables that have a row for each field of a well, and one for the whole.
pub(crate) const FIELD_TABLE: &str = "FOV_ROI_table";
pub(crate) const WELL_TABLE: &str = "well_ROI_table";
pub(crate) const WELL_ROW: &str = "well_1";

/// The names of the tables that are there: those that are listed, then any others.
pub(crate) fn table_names(owner: &Location) -> Result<Vec<String>> {
    let folder = owner.join(TABLES);
    let listed = Node::read(&folder)?.and_then(|group| group.attributes.get(TABLES)?.as_array().cloned());
    let listed = listed.unwrap_or_default();
    let named = listed.iter().filter_map(Value::as_str).filter(|name| folder.descend(name).is_ok());
    let mut names = if folder.can_list() { folder.list()? } else { named.map(String::from).collect() };
    names.retain(|name| !name.starts_with('.'));
    names = folder.only(Kind::Folder, names);
    names.sort_by_key(|name| {
        listed.iter().position(|own| Value::as_str(own) == Some(name)).unwrap_or(usize::MAX)
    });
    Ok(names)
}

//! The bioformats2raw layout: a group of several images, which came from one file.

use serde_json::Value;

use super::version::namespace;
use crate::base::Result;
use crate::zarr::node::Node;

/// The attribute that marks the layout.
pub(crate) const LAYOUT: &str = "bioformats2raw.layout";
/// The subgroup that lists the images.
pub(crate) const SERIES_INDEX: &str = "OME";

/// Returns the paths of the images in order, or `None` if `group` doesn't have this layout.
pub(crate) fn series_paths(group: &Node) -> Result<Option<Vec<String>>> {
    if !namespace(&group.attributes).contains_key(LAYOUT) {
        return Ok(None);
    }
    let index = Node::read(&group.location.join(SERIES_INDEX))?;
    if let Some(listed) =
        index.as_ref().and_then(|index| namespace(&index.attributes).get("series")?.as_array())
    {
        return Ok(Some(listed.iter().filter_map(Value::as_str).map(String::from).collect()));
    }
    let Some(names) = group.location.list_if_possible()? else {
        let mut paths = Vec::new();
        while Node::read(&group.location.join(&paths.len().to_string()))?.is_some() {
            paths.push(paths.len().to_string());
        }
        return Ok(Some(paths));
    };
    // Gaps in the numbering are included, so that opening them reports the missing image.
    let last = names
        .iter()
        .filter_map(|name| name.parse::<usize>().ok())
        .filter(|&number| number < 2 * names.len() + 8)
        .max();
    Ok(Some(last.into_iter().flat_map(|last| 0..=last).map(|number| number.to_string()).collect()))
}

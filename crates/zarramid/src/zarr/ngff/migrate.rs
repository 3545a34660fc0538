//! Converting stored NGFF metadata to another version.

use serde_json::{Value, json};

use super::coordinates::{entry_transformations, has_named_targets, listed_axes, parse_axes, transform};
use super::labels::LABELS;
use super::multiscale::{DatasetEntry, Downsampling, Multiscale};
use super::series::{LAYOUT, SERIES_INDEX};
use super::systems::CoordinateSystems;
use super::version::{Version, namespace_mut};
use crate::kernels::Method;
use crate::zarr::node::{Attributes, Node, ZarrFormat};

/// Converts the attributes of `group` to `version`. Returns `None` if they need no change.
pub(super) fn attributes_in_version(group: &Node, version: Version) -> Option<Attributes> {
    let (mut others, name) = (group.attributes.clone(), group.location.name());
    let mut ngff = Attributes::new();
    if group.format == ZarrFormat::V3 {
        ngff = others.shift_remove("ome").and_then(|ome| ome.as_object().cloned())?;
        ngff.shift_remove("version")?;
    } else {
        let lists = [(LABELS, LABELS), (SERIES_INDEX, "series")].into_iter().filter(|list| list.0 == name);
        let keys = ["multiscales", "omero", "image-label", "plate", "well", LAYOUT];
        let keys = keys.into_iter().chain(lists.map(|list| list.1));
        ngff.extend(keys.filter_map(|key| others.shift_remove_entry(key)));
    }
    if ngff.is_empty() || Version::of(group) == version {
        return None;
    }
    for (key, value) in &mut ngff {
        match (key.as_str(), value) {
            ("multiscales", Value::Array(entries)) => {
                entries.iter_mut().for_each(|entry| *entry = entry_in_version(entry, version))
            }
            ("plate" | "well", Value::Object(entry)) => drop(entry.insert("version".into(), json!(version))),
            ("omero" | "image-label", Value::Object(entry)) => set_version(entry, version),
            _ => {}
        }
    }
    namespace_mut(&mut others, version).extend(ngff);
    Some(others)
}

/// Sets or removes an entry's own `version` field, which only 0.4 has.
fn set_version(entry: &mut Attributes, version: Version) {
    match version {
        Version::V0_4 => entry.insert("version".into(), json!(version)),
        _ => entry.shift_remove("version"),
    };
}

/// Converts a `multiscales` entry to `version`. Coordinates that can't be parsed are left unchanged.
pub(crate) fn entry_in_version(entry: &Value, version: Version) -> Value {
    let needs_conversion = entry.get("coordinateSystems").is_some() != (version == Version::V0_6);
    let mut entry =
        needs_conversion.then(|| convert_coordinates(entry, version)).flatten().unwrap_or(entry.clone());
    entry.as_object_mut().into_iter().for_each(|entry| set_version(entry, version));
    entry
}

/// Converts a list of axes to a coordinate system (0.6), or back.
fn convert_coordinates(entry: &Value, version: Version) -> Option<Value> {
    let listed = listed_axes(entry)?;
    let dataset = |dataset: &Value| {
        let mut axes = parse_axes(entry, listed.len()).ok()?;
        transform(&mut axes, &dataset["coordinateTransformations"]).ok()?;
        transform(&mut axes, &entry_transformations(entry)).ok()?;
        Some(DatasetEntry { path: dataset["path"].as_str()?.into(), axes })
    };
    let datasets: Vec<_> = entry["datasets"].as_array()?.iter().map(dataset).collect::<Option<_>>()?;
    datasets.first()?;
    let downsampling = Downsampling { method: Method::Nearest, steps: Vec::new() };
    let generated = Multiscale { name: String::new(), datasets, downsampling }.to_json(version);

    let mut new = entry.as_object()?.clone();
    new.retain(|key, _| !["axes", "coordinateSystems", "coordinateTransformations"].contains(&key.as_str()));
    let mut new = Value::Object(new);
    match generated.get("coordinateSystems") {
        Some(systems) => new["coordinateSystems"] = json!([{"name": systems[0]["name"], "axes": listed}]),
        None => new["axes"] = json!(listed),
    }
    for (number, dataset) in new["datasets"].as_array_mut()?.iter_mut().enumerate() {
        dataset["coordinateTransformations"] =
            generated["datasets"][number]["coordinateTransformations"].clone();
    }
    keep_source_coordinates(entry, &mut new);
    Some(new)
}

/// Saves the extra coordinate systems of `old` in the `metadata` of `new`, which has no other place for them.
pub(crate) fn keep_source_coordinates(old: &Value, new: &mut Value) {
    let has_extra =
        has_named_targets(old) || CoordinateSystems::of(old).is_some_and(|systems| systems.has_others());
    if has_extra && new.get("metadata").is_none_or(Value::is_object) {
        let keys = ["coordinateSystems", "coordinateTransformations"].into_iter();
        new["metadata"]["source"] = keys.filter_map(|key| Some((key, old.get(key)?.clone()))).collect();
    }
}

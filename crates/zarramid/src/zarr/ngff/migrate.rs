//! Another writer's NGFF metadata, in another version.

use serde_json::{Value, json};

use super::coordinates::{entry_steps, has_named_targets, listed_axes, parse_axes, transform};
use super::labels::LABELS;
use super::multiscale::{DatasetEntry, Downsampling, Multiscale};
use super::series::{LAYOUT, SERIES_INDEX};
use super::systems::Systems;
use super::version::{Version, namespace_mut};
use crate::kernels::Method;
use crate::zarr::node::{Attributes, Node, ZarrFormat};

/// The attributes of `group` in `version`; `None` if they stay as they are.
pub(super) fn attributes_in_version(group: &Node, version: Version) -> Option<Attributes> {
    let (mut others, name) = (group.attributes.clone(), group.location.name());
    let mut own = Attributes::new();
    if group.format == ZarrFormat::V3 {
        own = others.shift_remove("ome").and_then(|ome| ome.as_object().cloned())?;
        own.shift_remove("version")?;
    } else {
        let lists = [(LABELS, LABELS), (SERIES_INDEX, "series")].into_iter().filter(|list| list.0 == name);
        let keys = ["multiscales", "omero", "image-label", "plate", "well", LAYOUT];
        let keys = keys.into_iter().chain(lists.map(|list| list.1));
        own.extend(keys.filter_map(|key| others.shift_remove_entry(key)));
    }
    if own.is_empty() || Version::of(group) == version {
        return None;
    }
    for (key, value) in &mut own {
        match (key.as_str(), value) {
            ("multiscales", Value::Array(entries)) => {
                entries.iter_mut().for_each(|entry| *entry = entry_in_version(entry, version))
            }
            ("plate" | "well", Value::Object(entry)) => drop(entry.insert("version".into(), json!(version))),
            ("omero" | "image-label", Value::Object(entry)) => state_version(entry, version),
            _ => {}
        }
    }
    namespace_mut(&mut others, version).extend(own);
    Some(others)
}

/// Only in 0.4 does each entry state the version.
fn state_version(entry: &mut Attributes, version: Version) {
    match version {
        Version::V0_4 => entry.insert("version".into(), json!(version)),
        _ => entry.shift_remove("version"),
    };
}

/// A `multiscales` entry in `version`. One whose coordinates we can't read keeps those as they are.
pub(crate) fn entry_in_version(entry: &Value, version: Version) -> Value {
    let is_other_form = entry.get("coordinateSystems").is_some() != (version == Version::V0_6);
    let mut entry = is_other_form.then(|| in_other_form(entry, version)).flatten().unwrap_or(entry.clone());
    entry.as_object_mut().into_iter().for_each(|entry| state_version(entry, version));
    entry
}

/// Turns a list of axes into a coordinate system, or back.
fn in_other_form(entry: &Value, version: Version) -> Option<Value> {
    let listed = listed_axes(entry)?;
    let dataset = |dataset: &Value| {
        let mut axes = parse_axes(entry, listed.len()).ok()?;
        transform(&mut axes, &dataset["coordinateTransformations"]).ok()?;
        transform(&mut axes, &entry_steps(entry)).ok()?;
        Some(DatasetEntry { path: dataset["path"].as_str()?.into(), axes })
    };
    let datasets: Vec<_> = entry["datasets"].as_array()?.iter().map(dataset).collect::<Option<_>>()?;
    datasets.first()?;
    let downsampling = Downsampling { method: Method::Nearest, steps: Vec::new() };
    let ours = Multiscale { name: String::new(), datasets, downsampling }.to_json(version);

    let mut new = entry.as_object()?.clone();
    new.retain(|key, _| !["axes", "coordinateSystems", "coordinateTransformations"].contains(&key.as_str()));
    let mut new = Value::Object(new);
    match ours.get("coordinateSystems") {
        Some(systems) => new["coordinateSystems"] = json!([{"name": systems[0]["name"], "axes": listed}]),
        None => new["axes"] = json!(listed),
    }
    for (number, dataset) in new["datasets"].as_array_mut()?.iter_mut().enumerate() {
        dataset["coordinateTransformations"] = ours["datasets"][number]["coordinateTransformations"].clone();
    }
    keep_source_coordinates(entry, &mut new);
    Some(new)
}

/// Keeps the further coordinate systems of `old`, which `new` has no place for, in the latter's `metadata`.
pub(crate) fn keep_source_coordinates(old: &Value, new: &mut Value) {
    let has_further = has_named_targets(old) || Systems::of(old).is_some_and(|systems| systems.has_others());
    if has_further && new.get("metadata").is_none_or(Value::is_object) {
        let keys = ["coordinateSystems", "coordinateTransformations"].into_iter();
        new["metadata"]["source"] = keys.filter_map(|key| Some((key, old.get(key)?.clone()))).collect();
    }
}

//! Changes a stored image's metadata in place, and leaves all that isn't concerned as it was written.

use serde_json::{Value, json};

use super::axis::{Axis, AxisName};
use super::channel::Channel;
use super::contrast::contrast;
use super::coordinates::{entry_transformations, has_named_targets, level_system, parse_axes, transform};
use super::live::LiveRecord;
use super::omero::{omero, parse_channels};
use super::stored::StoredImage;
use super::systems::CoordinateSystems;
use super::version::namespace_mut;
use crate::base::{Error, Result, refuse};
use crate::zarr::node::Attributes;

impl Axis {
    /// Returns this axis once the pixels of its image lie as `after` says, and no longer as `before` does.
    pub(crate) fn moved(&self, before: &Self, after: &Self) -> Self {
        Self {
            scale: after.scale * (self.scale / before.scale),
            translation: after.translation
                + after.scale * ((self.translation - before.translation) / before.scale),
            ..after.clone()
        }
    }
}

/// These change [`StoredImage::node`] in memory. The other fields stay as they were read.
impl StoredImage {
    fn ngff_mut(&mut self) -> Result<&mut Attributes> {
        let version = self.writable_version()?;
        Ok(namespace_mut(&mut self.node.attributes, version))
    }

    pub fn set_name(&mut self, name: &str) -> Result<()> {
        self.ngff_mut().map(|ngff| ngff["multiscales"][0]["name"] = name.into())
    }

    /// Changes the coordinates of all arrays, as those of level 0 of this image or its parent change from `old` to `new`.
    pub fn move_axes(&mut self, old: &[Axis], new: &[Axis]) -> Result<()> {
        let (location, first) = (self.node.location.clone(), &self.entries()[0]);
        let changes = Vec::from_iter(old.iter().zip(new).filter(|(before, after)| before != after));
        let change = |name: AxisName| changes.iter().find(|(before, _)| before.name == name);
        let has_systems = CoordinateSystems::of(first).is_some_and(|systems| systems.has_others());
        if has_systems && changes.iter().any(|(before, after)| before.unit != after.unit) {
            refuse!(
                location,
                "its additional coordinate systems would not hold for other units. Leave units out"
            );
        }
        if has_named_targets(first)
            || self.listed_axes().is_none()
            || first["datasets"][0]["coordinateTransformations"].is_null()
        {
            refuse!(location, "its coordinates are stored in a form that can't be edited. Convert it first");
        }
        let rank = self.description.axes.len();
        for entry in self.ngff_mut()?["multiscales"].as_array_mut().into_iter().flatten() {
            let invalid =
                |problem| Error::format(&location, format_args!("{problem}. Correct its multiscales"));
            let axes =
                parse_axes(entry, super::listed_axes(entry).map_or(rank, Vec::len)).map_err(invalid)?;
            // Before 0.6, the entry's own transformations become part of each level's.
            let (shared, system) = (entry_transformations(entry), level_system(entry));
            entry
                .as_object_mut()
                .filter(|_| system.is_none())
                .map(|entry| entry.shift_remove("coordinateTransformations"));
            for dataset in entry["datasets"].as_array_mut().into_iter().flatten() {
                let (mut own, steps) = (axes.clone(), &mut dataset["coordinateTransformations"]);
                transform(&mut own, steps).and_then(|()| transform(&mut own, &shared)).map_err(invalid)?;
                let moved = own
                    .iter()
                    .map(|axis| change(axis.name).map_or(axis.clone(), |(old, new)| axis.moved(old, new)));
                let (scale, translation): (Vec<_>, Vec<_>) =
                    moved.map(|axis| (axis.scale, axis.translation)).unzip();
                let new = json!([{"type": "scale", "scale": scale}, {"type": "translation", "translation": translation}]);
                let (input, output) = (steps[0]["input"].clone(), steps[0]["output"].clone());
                *steps = match system {
                    Some(_) => {
                        json!([{"type": "sequence", "input": input, "output": output, "transformations": new}])
                    }
                    None => new,
                };
            }
            let pointer = system.map_or("/axes".into(), |index| format!("/coordinateSystems/{index}/axes"));
            let listed = entry.pointer_mut(&pointer).and_then(Value::as_array_mut).into_iter().flatten();
            for (listed, axis) in listed.filter_map(Value::as_object_mut).zip(&axes) {
                match change(axis.name).map(|(_, after)| &after.unit).filter(|unit| **unit != axis.unit) {
                    Some(Some(unit)) => drop(listed.insert("unit".into(), json!(unit))),
                    Some(None) => drop(listed.shift_remove("unit")),
                    None => {}
                }
            }
        }
        let sides = Vec::from_iter(self.description.axes.iter().rev().take(2).rev().cloned());
        LiveRecord::edit(self, |record| {
            for (anchor, axis) in record.mosaic.iter_mut().flat_map(|mosaic| &mut mosaic.anchor).zip(sides) {
                let placed = Axis { translation: *anchor, ..axis };
                *anchor =
                    change(placed.name).map_or(*anchor, |(old, new)| placed.moved(old, new).translation);
            }
        })
    }

    /// Sets what `given` has of each channel's name, colour and window. It has an entry for every channel.
    pub fn set_channels(&mut self, given: &[Channel]) -> Result<()> {
        let has_channels = |omero: &Value| !parse_channels(omero, given.len()).is_empty();
        let depth = self.description.position(AxisName::Z).map_or(0, |axis| self.first().shape[axis]);
        let defaults = omero(given, &vec![contrast(Vec::new(), self.first().dtype); given.len()], depth / 2);
        // Scripts from before 0.5 set `omero` outside the namespace, which then counts.
        let stored = match self.node.attributes.get("omero").is_some_and(has_channels) {
            true => &mut self.node.attributes["omero"],
            false => self.ngff_mut()?.entry("omero").or_insert(defaults.clone()),
        };
        if !stored.is_object() {
            *stored = defaults;
        } else if !has_channels(stored) {
            let unmatched = std::mem::replace(&mut stored["channels"], defaults["channels"].clone());
            if unmatched.as_array().is_some_and(|entries| !entries.is_empty()) {
                stored["unmatched_channels"] = unmatched;
            }
        }
        for (entry, channel) in stored["channels"]
            .as_array_mut()
            .into_iter()
            .flatten()
            .filter_map(Value::as_object_mut)
            .zip(given)
        {
            entry.extend(channel.name.as_ref().map(|name| ("label".into(), json!(name))));
            entry.extend(channel.color.map(|color| ("color".into(), json!(color.to_string()))));
            entry.extend(channel.extra.clone());
            if let Some((start, end)) = channel.window {
                let mut window = entry.get("window").and_then(Value::as_object).cloned().unwrap_or_default();
                let [lowest, highest] = ["min", "max"].map(|key| window.get(key).and_then(Value::as_f64));
                let (min, max) = (lowest.unwrap_or(start).min(start), highest.unwrap_or(end).max(end));
                window.extend(
                    [("start", start), ("end", end), ("min", min), ("max", max)]
                        .map(|(key, it)| (key.into(), it.into())),
                );
                entry.insert("window".into(), window.into());
            }
        }
        // A window that was given no longer follows the pixels that are written.
        LiveRecord::edit(self, |record| {
            record
                .sampled
                .iter_mut()
                .zip(given)
                .filter(|(_, it)| it.window.is_some())
                .for_each(|(sampled, _)| *sampled = None);
        })
    }
}

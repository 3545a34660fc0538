//! Carries the metadata that a `Description` doesn't hold from a stored image over to a new one.

use serde_json::{Value, json};

use super::output::ImagePlan;
use crate::zarr::{
    Attributes, Axis, AxisName, CoordinateSystems, Node, StoredImage, Version, ZarrFormat, entry_in_version,
    entry_transformations, has_named_targets, keep_source_coordinates, namespace_mut, normalize_node_path,
    transform, unknown_ngff_keys,
};

/// The keys in the `metadata` of a `multiscales` entry that describe the downsampling.
const METHOD_KEYS: [&str; 5] = ["method", "version", "args", "kwargs", "description"];

/// Copies the unknown keys in the `ome` namespace of `group` to `attributes`.
pub(super) fn carry_unknown_keys(group: &Node, attributes: &mut Attributes, version: Version) {
    let unknown = unknown_ngff_keys(&group.attributes, &["multiscales", "omero", "image-label"]);
    // Readers take an `ome` key as the sign of a later version, so 0.4 gets one only if necessary.
    let stays_nested =
        group.format == ZarrFormat::V2 || unknown.keys().any(|key| group.attributes.contains_key(key));
    match version {
        _ if unknown.is_empty() => {}
        Version::V0_4 if stays_nested => drop(attributes.insert("ome".into(), unknown.into())),
        Version::V0_4 => attributes.extend(unknown),
        _ => namespace_mut(attributes, version).extend(unknown),
    }
}

/// Returns the `omero` entry of `stored` without its channels, which are rebuilt from the description.
pub(super) fn omero_without_channels(stored: &StoredImage, version: Version) -> Attributes {
    let mut omero = stored.omero();
    let channels = omero.shift_remove("channels");
    // These entries couldn't be matched to the image's channels, so keep them under another key.
    if let Some(channels) = channels.filter(|it| stored.description.channels.is_empty() && *it != json!([])) {
        omero.insert("unmatched_channels".into(), channels);
    }
    if omero.shift_remove("version").is_some() && version == Version::V0_4 {
        omero.insert("version".into(), json!(version));
    }
    omero
}

/// A stored image whose metadata is carried over to a new image.
pub(super) struct CarriedMetadata<'i> {
    pub stored: &'i StoredImage,
    /// Whether the new image replaces `stored`. If so, the metadata keeps the form that its writer gave it.
    pub is_in_place: bool,
    /// Whether the other nodes of `stored` will also be in the new image.
    pub has_nodes: bool,
}

impl CarriedMetadata<'_> {
    /// Copies the metadata outside `multiscales` to `image`.
    pub fn apply(&self, image: &mut ImagePlan) {
        let (stored, version) = (self.stored, image.version);
        image.group.extend_metadata(&stored.node);
        carry_unknown_keys(&stored.node, &mut image.group.attributes, version);
        let mut omero = omero_without_channels(stored, version);
        omero.retain(|key, _| key != "rdefs" || self.positions(&image.description.axes).is_some());
        if !omero.is_empty() {
            namespace_mut(&mut image.group.attributes, version).insert("omero".into(), omero.into());
        }
        self.apply_to_arrays(image);
    }

    /// Copies the level arrays' attributes and dimension names to `image`.
    pub fn apply_to_arrays(&self, image: &mut ImagePlan) {
        let (stored, version) = (self.stored, image.version);
        let has_same_axes = image.description.axis_names() == stored.description.axis_names();
        image.level_attributes = stored.levels.iter().map(|(_, array)| array.attributes()).collect();
        for attributes in &mut image.level_attributes {
            attributes
                .retain(|key, _| key != "_ARRAY_DIMENSIONS" || has_same_axes && version == Version::V0_4);
        }
        if let Some(axes) = self.axes(&image.description.axes).filter(|_| version.format() == ZarrFormat::V3)
        {
            image.layout.dimension_names =
                axes.iter().map(|axis| axis["name"].as_str().map(String::from)).collect();
        }
    }

    /// Returns the stored index of each of `axes`, or `None` if the stored image has different axes.
    fn positions(&self, axes: &[Axis]) -> Option<Vec<usize>> {
        let own = &self.stored.description;
        axes.iter()
            .map(|axis| own.position(axis.name))
            .collect::<Option<_>>()
            .filter(|_| axes.len() == own.axes.len())
    }

    /// Returns the JSON entries for `axes`, with the stored names, types and orientations.
    fn axes(&self, axes: &[Axis]) -> Option<Vec<Value>> {
        let listed = self.stored.listed_axes()?;
        let entry = |(axis, at): (&Axis, usize)| {
            let mut entry = listed[at].as_object().cloned().unwrap_or_default();
            if !self.is_in_place {
                let is_ours = entry["name"].as_str().is_some_and(|name| name.parse::<AxisName>().is_ok());
                entry.extend(is_ours.then(|| ("name".into(), json!(axis.name))));
                entry.entry("type").or_insert(axis.name.kind().into());
            }
            if !self.is_in_place || axis.unit != self.stored.description.axes[at].unit {
                match &axis.unit {
                    Some(unit) => entry.insert("unit".into(), json!(unit)),
                    None => entry.shift_remove("unit"),
                };
            }
            Value::Object(entry)
        };
        Some(axes.iter().zip(self.positions(axes)?).map(entry).collect())
    }

    /// Returns whether the stored image's additional coordinate systems are still valid with `axes`.
    fn keeps_systems(&self, axes: &[Axis], version: Version) -> bool {
        let (old, own) = (&self.stored.entries()[0], &self.stored.description.axes);
        match CoordinateSystems::of(old) {
            Some(systems) => {
                let has_same_units =
                    own.iter().map(|it| (it.name, &it.unit)).eq(axes.iter().map(|it| (it.name, &it.unit)));
                version == Version::V0_6
                    && (self.has_nodes || systems.is_self_contained())
                    && (own == axes || self.is_in_place && has_same_units)
            }
            None => self.is_in_place && has_named_targets(old) && version != Version::V0_6 && own == axes,
        }
    }

    /// Copies all but the levels from the first stored `multiscales` entry to the new `entry`.
    pub fn amend(&self, entry: &mut Value, axes: &[Axis], version: Version) {
        let old = &self.stored.entries()[0];
        let pointer = if version == Version::V0_6 { "/coordinateSystems/0/axes" } else { "/axes" };
        if let Some((listed, ours)) = self.axes(axes).zip(entry.pointer_mut(pointer)) {
            *ours = listed.into();
        }
        let metadata = old["metadata"].as_object().into_iter().flatten();
        for (key, value) in metadata.filter(|(key, _)| !METHOD_KEYS.contains(&key.as_str())) {
            entry["metadata"][key] = value.clone();
        }
        match CoordinateSystems::of(old) {
            _ if !self.keeps_systems(axes, version) => keep_source_coordinates(old, entry),
            Some(systems) => systems.restore(entry),
            None => restore_targets(old, axes, entry),
        }
        // Before 0.6, the entry's own transformations are now part of each level's.
        let replaced = ["axes", "coordinateSystems", "coordinateTransformations", "version", "zarramid"];
        add_missing(old, entry, &replaced);
        for (number, (level, _)) in self.stored.levels.iter().enumerate() {
            let mut listed = old["datasets"].as_array().into_iter().flatten();
            let dataset = listed.find(|dataset| dataset["path"] == level.path);
            dataset
                .zip(entry["datasets"].get_mut(number))
                .into_iter()
                .for_each(|(old, new)| add_missing(old, new, &[]));
        }
    }
}

fn add_missing(old: &Value, new: &mut Value, except: &[&str]) {
    for (key, value) in
        old.as_object().into_iter().flatten().filter(|(key, _)| !except.contains(&key.as_str()))
    {
        if new.get(key).is_none() {
            new[key] = value.clone();
        }
    }
}

/// Restores the entry-level transformations of `old`, and divides the applied one out of each level.
fn restore_targets(old: &Value, axes: &[Axis], entry: &mut Value) {
    let mut outer = Vec::from_iter(axes.iter().map(|axis| Axis::from(axis.name)));
    transform(&mut outer, &entry_transformations(old))
        .expect("the image was opened with these transformations");
    for dataset in entry["datasets"].as_array_mut().into_iter().flatten() {
        let steps = &mut dataset["coordinateTransformations"];
        let mut own = Vec::from_iter(outer.iter().map(|axis| Axis::from(axis.name)));
        transform(&mut own, steps).expect("zarramid made these transformations");
        let inner = own.iter().zip(&outer).map(|(own, outer)| {
            (own.scale / outer.scale, (own.translation - outer.translation) / outer.scale + 0.0)
        });
        let (scale, translation): (Vec<_>, Vec<_>) = inner.unzip();
        *steps =
            json!([{"type": "scale", "scale": scale}, {"type": "translation", "translation": translation}]);
    }
    entry["coordinateTransformations"] = old["coordinateTransformations"].clone();
}

/// Returns the `multiscales` entries of `stored` after the first, converted to `version`.
///
/// Datasets that point at a replaced level are removed, except level 0 if `has_same_shape`.
pub(super) fn extra_entries(stored: &StoredImage, has_same_shape: bool, version: Version) -> Vec<Value> {
    let levels = stored.level_paths();
    let remapped = |mut entry: Value| {
        let datasets = entry.get_mut("datasets")?.as_array_mut()?;
        datasets.retain_mut(|dataset| {
            let path = dataset["path"].as_str().map(normalize_node_path);
            let level = levels.iter().position(|level| Some(level) == path.as_ref());
            for pointer in
                ["/path", "/coordinateTransformations/0/input/path"].into_iter().filter(|_| level == Some(0))
            {
                dataset.pointer_mut(pointer).into_iter().for_each(|path| *path = json!("0"));
            }
            level.is_none_or(|level| level == 0 && has_same_shape)
        });
        (!datasets.is_empty()).then_some(())?;
        Some(if Version::of(&stored.node) == version { entry } else { entry_in_version(&entry, version) })
    };
    stored.extra_entries().into_iter().filter_map(remapped).collect()
}

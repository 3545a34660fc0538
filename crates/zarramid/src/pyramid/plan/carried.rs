//! What a stored image says beyond its description, and how a new image comes to say it too.

use serde_json::{Value, json};

use super::output::ImagePlan;
use crate::zarr::{
    Attributes, Axis, AxisName, Node, StoredImage, Systems, Version, ZarrFormat, entry_in_version,
    entry_steps, has_named_targets, keep_source_coordinates, namespace_mut, plain_path, transform,
    unknown_ngff_keys,
};

/// The keys of an entry's `metadata` that say how its levels were made.
const OF_THE_METHOD: [&str; 5] = ["method", "version", "args", "kwargs", "description"];

/// Adds what `group` has under `ome`, and doesn't describe an image, to `attributes`.
pub(super) fn carry_unknown_keys(group: &Node, attributes: &mut Attributes, version: Version) {
    let unknown = unknown_ngff_keys(&group.attributes, &["multiscales", "omero", "image-label"]);
    // Readers take an `ome` key for the sign of a later version, so 0.4 gets one only if it must.
    let stays_nested =
        group.format == ZarrFormat::V2 || unknown.keys().any(|key| group.attributes.contains_key(key));
    match version {
        _ if unknown.is_empty() => {}
        Version::V0_4 if stays_nested => drop(attributes.insert("ome".into(), unknown.into())),
        Version::V0_4 => attributes.extend(unknown),
        _ => namespace_mut(attributes, version).extend(unknown),
    }
}

/// The `omero` entry of `stored` without its channels, which are made from its description.
pub(super) fn omero_without_channels(stored: &StoredImage, version: Version) -> Attributes {
    let mut omero = stored.omero();
    let channels = omero.shift_remove("channels");
    // Nobody can tell which of them belongs to which channel.
    if let Some(channels) = channels.filter(|it| stored.description.channels.is_empty() && *it != json!([])) {
        omero.insert("unmatched_channels".into(), channels);
    }
    if omero.shift_remove("version").is_some() && version == Version::V0_4 {
        omero.insert("version".into(), json!(version));
    }
    omero
}

/// A stored image whose metadata a new one takes over.
pub(super) struct Carried<'i> {
    pub stored: &'i StoredImage,
    /// Whether the new image takes its place, so that all keeps its form for the tool that wrote it.
    pub is_in_place: bool,
    /// Whether its other nodes will be beside the new image.
    pub has_nodes: bool,
}

impl Carried<'_> {
    /// Gives `image` what it has outside its `multiscales`.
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

    /// Gives the arrays of `image` the attributes of its own, and its names for their dimensions.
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

    /// Where it has each of `axes`, if it has just those.
    fn positions(&self, axes: &[Axis]) -> Option<Vec<usize>> {
        let own = &self.stored.description;
        axes.iter()
            .map(|axis| own.position(axis.name))
            .collect::<Option<_>>()
            .filter(|_| axes.len() == own.axes.len())
    }

    /// The entries for `axes`, with its own names, types and orientations.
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

    /// Whether its further coordinate systems stay in force for an image with these `axes`.
    pub fn keeps_systems(&self, axes: &[Axis], version: Version) -> bool {
        let (old, own) = (&self.stored.entries()[0], &self.stored.description.axes);
        match Systems::of(old) {
            Some(systems) => {
                let has_same_units =
                    own.iter().map(|it| (it.name, &it.unit)).eq(axes.iter().map(|it| (it.name, &it.unit)));
                version == Version::V0_6
                    && (self.has_nodes || systems.stand_alone())
                    && (own == axes || self.is_in_place && has_same_units)
            }
            None => self.is_in_place && has_named_targets(old) && version != Version::V0_6 && own == axes,
        }
    }

    /// Adds to our new `entry`, whose level 0 has these `axes`, what its first one has besides its levels.
    pub fn amend(&self, entry: &mut Value, axes: &[Axis], version: Version) {
        let old = &self.stored.entries()[0];
        let place = if version == Version::V0_6 { "/coordinateSystems/0/axes" } else { "/axes" };
        if let Some((listed, ours)) = self.axes(axes).zip(entry.pointer_mut(place)) {
            *ours = listed.into();
        }
        let metadata = old["metadata"].as_object().into_iter().flatten();
        for (key, value) in metadata.filter(|(key, _)| !OF_THE_METHOD.contains(&key.as_str())) {
            entry["metadata"][key] = value.clone();
        }
        match Systems::of(old) {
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

/// Takes the transformation that was chosen from `old` out of the levels of `entry`, and gives that all of them again.
fn restore_targets(old: &Value, axes: &[Axis], entry: &mut Value) {
    let mut outer = Vec::from_iter(axes.iter().map(|axis| Axis::from(axis.name)));
    transform(&mut outer, &entry_steps(old)).expect("the image was read with these");
    for dataset in entry["datasets"].as_array_mut().into_iter().flatten() {
        let (steps, mut own) = (
            &mut dataset["coordinateTransformations"],
            Vec::from_iter(outer.iter().map(|it| Axis::from(it.name))),
        );
        transform(&mut own, steps).expect("they are ours");
        let inner = own.iter().zip(&outer).map(|(own, outer)| {
            (own.scale / outer.scale, (own.translation - outer.translation) / outer.scale + 0.0)
        });
        let (scale, translation): (Vec<_>, Vec<_>) = inner.unzip();
        *steps =
            json!([{"type": "scale", "scale": scale}, {"type": "translation", "translation": translation}]);
    }
    entry["coordinateTransformations"] = old["coordinateTransformations"].clone();
}

/// The further entries of `stored` in `version`, for when its levels are replaced.
///
/// They lose any of those levels that they share, but for level 0 if that `has_same_shape`.
pub(super) fn further_entries(stored: &StoredImage, has_same_shape: bool, version: Version) -> Vec<Value> {
    let levels = stored.level_paths();
    let remapped = |mut entry: Value| {
        let datasets = entry.get_mut("datasets")?.as_array_mut()?;
        datasets.retain_mut(|dataset| {
            let path = dataset["path"].as_str().map(plain_path);
            let level = levels.iter().position(|level| Some(level) == path.as_ref());
            for place in
                ["/path", "/coordinateTransformations/0/input/path"].into_iter().filter(|_| level == Some(0))
            {
                dataset.pointer_mut(place).into_iter().for_each(|path| *path = json!("0"));
            }
            level.is_none_or(|level| level == 0 && has_same_shape)
        });
        (!datasets.is_empty()).then_some(())?;
        Some(if Version::of(&stored.node) == version { entry } else { entry_in_version(&entry, version) })
    };
    stored.further_entries().into_iter().filter_map(remapped).collect()
}

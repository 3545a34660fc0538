//! Parsing the metadata of an existing OME-Zarr image, from any writer and in any version.

use std::fmt;

use serde_json::Value;

use super::axis::{Axis, AxisName};
use super::coordinates::{entry_transformations, listed_axes, parse_axes, transform};
use super::description::Description;
use super::labels::is_listed_label;
use super::multiscale::{DatasetEntry, Downsampling};
use super::omero::parse_channels;
use super::version::{Version, foreign_attributes, namespace};
use crate::base::{Dims, Error, Result, zip_with};
use crate::storage::Snapshot;
use crate::zarr::array::StoredArray;
use crate::zarr::node::{Attributes, Node, ZarrFormat};

#[derive(Clone)]
pub(crate) struct StoredImage {
    pub node: Node,
    /// The stated version, which may be one that zarramid can't write.
    pub version: String,
    pub description: Description,
    /// Finest first; there is at least one.
    pub levels: Vec<(DatasetEntry, StoredArray)>,
    /// The paths of lower levels that are listed but don't exist.
    pub missing: Vec<String>,
    pub downsampling: Option<Downsampling>,
    /// Listed datasets that aren't levels of this image. iohub, for example, lists every array.
    non_levels: Vec<Value>,
}

impl fmt::Debug for StoredImage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.node.location.fmt(f)
    }
}

impl StoredImage {
    /// Returns the image with its files looked up in `snapshot`, which must be of the same bucket.
    pub fn seen_through(&self, snapshot: &Snapshot) -> Self {
        let mut image = self.clone();
        for node in image.levels.iter_mut().map(|(_, array)| &mut array.node).chain([&mut image.node]) {
            node.location = node.location.in_store(snapshot.location.store());
        }
        image
    }

    /// Reads the image that the group's first `multiscales` entry describes.
    pub fn new(node: Node) -> Result<Self> {
        let invalid = |problem: String| {
            let problem = format!(
                "this is not a valid OME-Zarr image: {problem}. Correct it, or open a level as an array"
            );
            Error::format(&node.location, problem)
        };
        let ome = Value::Object(namespace(&node.attributes).clone());
        let entry = &ome["multiscales"][0];
        let recorded_steps = entry["metadata"]["kwargs"]["factors"]
            .as_array()
            .filter(|_| entry["metadata"]["method"] == "zarramid");

        let mut levels: Vec<(DatasetEntry, StoredArray)> = Vec::new();
        let (mut missing, mut non_levels) = (Vec::new(), Vec::new());
        let read = |&dataset: &_| {
            let dataset: &Value = dataset;
            let path =
                Value::as_str(&dataset["path"]).ok_or_else(|| invalid("a level has no path".into()))?;
            Ok((
                dataset,
                path,
                Node::read_expecting(&node.location.descend(path)?, Some(node.format))?
                    .filter(|it| it.is_array),
            ))
        };
        let datasets: Vec<&Value> = entry["datasets"].as_array().into_iter().flatten().collect();
        for (dataset, path, array) in node.location.each(&datasets, read)? {
            let is_known_level = levels.is_empty()
                || recorded_steps.is_some_and(|steps| levels.len() + missing.len() <= steps.len());
            let is_incompatible = |array: &Node| {
                StoredArray::new(array.clone())
                    .map_or(true, |array| array.shape.len() != levels[0].1.shape.len())
            };
            let array = match array {
                Some(array) if !is_known_level && !is_numbered(path) && is_incompatible(&array) => {
                    non_levels.push(dataset.clone());
                    continue;
                }
                Some(array) => StoredArray::new(array)?,
                None if levels.is_empty() => return Err(invalid(format!("its level {path:?} is missing"))),
                None => {
                    missing.push(path.into());
                    continue;
                }
            };
            let mut axes = parse_axes(entry, array.shape.len()).map_err(invalid)?;
            match (dataset.get("coordinateTransformations"), levels.first()) {
                (_, Some((_, first))) if first.shape.len() != axes.len() => {
                    return Err(invalid("its levels differ in their number of axes".into()));
                }
                (Some(steps), _) => transform(&mut axes, steps).map_err(invalid)?,
                // Before 0.4, the scale has to be inferred from the shapes.
                (None, first) => {
                    let ratios =
                        shape_ratios(first.map_or(&array.shape, |(_, first)| &first.shape), &array.shape);
                    axes.iter_mut().zip(ratios).for_each(|(axis, ratio)| axis.scale = ratio as f64);
                }
            }
            transform(&mut axes, &entry_transformations(entry)).map_err(invalid)?;
            let level = (DatasetEntry { path: path.into(), axes }, array);
            match levels.last() {
                Some(above) if !is_known_level && !is_reduction(above, &level) => {
                    non_levels.push(dataset.clone())
                }
                _ => levels.push(level),
            }
        }

        let (first, array) = levels.first().ok_or_else(|| invalid("it lists no levels".into()))?;
        let mut description = Description {
            name: entry["name"].as_str().filter(|name| !name.is_empty()).map(String::from),
            axes: first.axes.clone(),
            channels: Vec::new(),
            label: match ome["image-label"].as_object() {
                None => is_listed_label(&node.location)?.then(Default::default),
                entry => entry.cloned(),
            },
            attrs: foreign_attributes(&node.attributes),
        };
        // Scripts from before 0.5 set `omero` outside the namespace, after the image has been written.
        let entries = node.attributes.get("omero").into_iter().chain([&ome["omero"]]);
        let count = description.channel_count(&array.shape);
        description.channels = entries
            .map(|omero| parse_channels(omero, count))
            .find(|found| !found.is_empty())
            .unwrap_or_default();
        if let Some(label) = &mut description.label {
            label.retain(|key, _| key != "version" && key != "source");
        }
        let usual = if node.format == ZarrFormat::V2 { "0.4" } else { "0.5" };
        let version = ome["version"].as_str().or(entry["version"].as_str()).unwrap_or(usual).into();
        let downsampling = Downsampling::parse(entry, &description.axes, levels.len());
        Ok(Self { node, version, description, levels, missing, downsampling, non_levels })
    }

    /// Returns a warning if lower levels are missing.
    pub fn missing_levels_notice(&self) -> Option<String> {
        let Self { node, missing, .. } = self;
        (!missing.is_empty()).then(|| {
            format!("{}: its levels {missing:?} are missing. Build its pyramid again", node.location)
        })
    }

    pub fn first(&self) -> &StoredArray {
        &self.levels[0].1
    }

    /// The image's `multiscales` entries. There is at least one.
    pub fn entries(&self) -> &[Value] {
        namespace(&self.node.attributes)
            .get("multiscales")
            .and_then(Value::as_array)
            .map_or(&[], Vec::as_slice)
    }

    /// Returns the entries after the first, plus a new one for each listed dataset that isn't a level.
    pub fn extra_entries(&self) -> Vec<Value> {
        let (first, rest) = self.entries().split_first().expect("an image has an entry");
        let own_entry = |dataset: &Value| {
            let mut entry = first.as_object().cloned().unwrap_or_default();
            entry.retain(|key, _| {
                ["axes", "coordinateSystems", "coordinateTransformations", "version"].contains(&key.as_str())
            });
            entry.extend([
                ("name".into(), dataset["path"].clone()),
                ("datasets".into(), vec![dataset.clone()].into()),
            ]);
            Value::Object(entry)
        };
        rest.iter().cloned().chain(self.non_levels.iter().map(own_entry)).collect()
    }

    /// Returns the normalised paths of all levels, including missing ones.
    pub fn level_paths(&self) -> Vec<String> {
        self.levels
            .iter()
            .map(|(level, _)| &level.path)
            .chain(&self.missing)
            .map(|path| normalize_node_path(path))
            .collect()
    }

    /// Returns the `omero` entry, merged from inside and outside the `ome` attribute.
    pub fn omero(&self) -> Attributes {
        let places = [namespace(&self.node.attributes), &self.node.attributes];
        places.into_iter().filter_map(|place| place.get("omero")?.as_object().cloned()).flatten().collect()
    }

    /// Returns the factors between levels: the recorded ones, or else the rounded ratios of the shapes.
    pub fn steps(&self) -> Vec<Dims> {
        let ratios =
            || self.levels.windows(2).map(|pair| shape_ratios(&pair[0].1.shape, &pair[1].1.shape)).collect();
        self.downsampling.as_ref().map_or_else(ratios, |downsampling| downsampling.steps.clone())
    }

    /// Returns the version in which to add to this image. Versions before 0.4 become 0.4.
    pub fn writable_version(&self) -> Result<Version> {
        match self.node.format {
            ZarrFormat::V2 => Ok(Version::V0_4),
            ZarrFormat::V3 => {
                self.version.parse().ok().filter(|&version| version != Version::V0_4).ok_or_else(|| {
                    let problem =
                        format!("an image of version {} can't be added to. Convert it first", self.version);
                    Error::invalid(problem).at(&self.node.location)
                })
            }
        }
    }

    /// Returns the JSON of the axes, if they are objects as in 0.4 and later.
    pub fn listed_axes(&self) -> Option<Vec<Value>> {
        let listed = listed_axes(self.entries().first()?)?;
        listed.iter().all(|axis| axis["name"].is_string()).then(|| listed.clone())
    }
}

/// Normalises a relative path by dropping empty and `.` components.
pub(crate) fn normalize_node_path(path: &str) -> String {
    Vec::from_iter(path.split('/').filter(|part| !["", "."].contains(part))).join("/")
}

/// Whether `path` looks like that of a level, such as `1`, `s1` or `scale1/image`.
pub(crate) fn is_numbered(path: &str) -> bool {
    path.split('/').any(|part| part.ends_with(|c: char| c.is_ascii_digit()))
}

/// Whether `below` is a lower level of `above`, rather than a deconvolution or a projection, for example.
fn is_reduction(
    (above, fine): &(DatasetEntry, StoredArray),
    (below, coarse): &(DatasetEntry, StoredArray),
) -> bool {
    let axes = || above.axes.iter().zip(&below.axes).zip(fine.shape.iter().zip(&coarse.shape));
    let is_coarser = |above: &Axis, below: &Axis| below.scale.abs() > above.scale.abs();
    let is_no_larger =
        axes().all(|((axis, _), (fine, coarse))| coarse == fine || coarse < fine && axis.name != AxisName::C);
    let has_coarser_scale = axes()
        .any(|((above, below), (fine, coarse))| is_coarser(above, below) && (coarse < fine || *fine == 1));
    // Some writers give every level the same scale.
    let looks_like_level = is_numbered(&below.path)
        && axes().rev().take(2).all(|(_, (fine, coarse))| coarse < fine || *fine == 1);
    is_no_larger && (has_coarser_scale || looks_like_level)
}

/// Returns the integer factors from `fine` to `coarse`, whether the writer rounded up or down.
fn shape_ratios(fine: &[usize], coarse: &[usize]) -> Dims {
    zip_with(fine, coarse, |fine, coarse| {
        let halved = fine > 1 && (fine / 2..=fine.div_ceil(2)).contains(&coarse);
        if halved { 2 } else { ((fine + coarse / 2) / coarse.max(1)).max(1) }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ratios_survive_either_rounding() {
        assert_eq!(*shape_ratios(&[1, 3, 3, 5, 167, 100], &[1, 1, 2, 5, 83, 34]), [1, 2, 2, 1, 2, 3]);
    }
}

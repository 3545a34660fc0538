//! An OME-Zarr image of any writer and version, as its metadata describes it.

use serde_json::Value;

use super::coordinates::{listed_axes, parse_axes, transform};
use super::labels::is_listed_label;
use super::omero::parse_channels;
use super::{Dataset, Description, Marker, Version, foreign_attributes, namespace};
use crate::error::{Error, Result};
use crate::grid::{Dims, zip_with};
use crate::zarr::{Node, StoredArray, ZarrFormat};

#[derive(Clone)]
pub(crate) struct StoredImage {
    pub node: Node,
    /// As it is stated; it may be one that we don't write.
    pub version: String,
    pub description: Description,
    /// Finest first; there is at least one.
    pub levels: Vec<(Dataset, StoredArray)>,
    /// The paths of lower levels that are listed, but not there.
    pub missing: Vec<String>,
    pub marker: Option<Marker>,
}

impl StoredImage {
    /// Reads the image that the group's first `multiscales` entry describes.
    pub fn new(node: Node) -> Result<Self> {
        let invalid = |problem: String| {
            let problem = format!(
                "it is not a valid OME-Zarr image: {problem}. Correct it, or open a level as an array"
            );
            Error::format(&node.location, problem)
        };
        let ome = Value::Object(namespace(&node.attributes).clone());
        let entry = &ome["multiscales"][0];
        let is_from_0_6 = entry.get("coordinateSystems").is_some();

        let mut levels: Vec<(Dataset, StoredArray)> = Vec::new();
        let mut missing = Vec::new();
        let read = |&dataset: &_| {
            let dataset: &Value = dataset;
            let path =
                Value::as_str(&dataset["path"]).ok_or_else(|| invalid("a level has no path".into()))?;
            Ok((dataset, path, Node::read(&node.location.descend(path)?)?.filter(|node| node.is_array)))
        };
        let datasets: Vec<&Value> = entry["datasets"].as_array().into_iter().flatten().collect();
        for (dataset, path, array) in node.location.each(&datasets, read)? {
            let array = match array {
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
                // Before 0.4, only the shapes tell the scale.
                (None, first) => {
                    let ratios =
                        shape_ratios(first.map_or(&array.shape, |(_, first)| &first.shape), &array.shape);
                    axes.iter_mut().zip(ratios).for_each(|(axis, ratio)| axis.scale = ratio as f64);
                }
            }
            // From 0.6 on, the entry's own transformations lead to further systems, not to this one.
            if !is_from_0_6 {
                transform(&mut axes, &entry["coordinateTransformations"]).map_err(invalid)?;
            }
            levels.push((Dataset { path: path.into(), axes }, array));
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
        let marker = Marker::parse(entry, &description.axes, levels.len());
        Ok(Self { node, version, description, levels, missing, marker })
    }

    /// What to tell users if lower levels are missing.
    pub fn gap(&self) -> Option<String> {
        let Self { node, missing, .. } = self;
        (!missing.is_empty()).then(|| {
            format!("{}: its levels {missing:?} are missing. Build its pyramid again", node.location)
        })
    }

    pub fn first(&self) -> &StoredArray {
        &self.levels[0].1
    }

    /// Its `multiscales` entries; there is at least one.
    pub fn entries(&self) -> &[Value] {
        namespace(&self.node.attributes)
            .get("multiscales")
            .and_then(Value::as_array)
            .map_or(&[], Vec::as_slice)
    }

    /// The factors from each level to the next: the marker's, or else the rounded ratios of the shapes.
    pub fn steps(&self) -> Vec<Dims> {
        let ratios =
            || self.levels.windows(2).map(|pair| shape_ratios(&pair[0].1.shape, &pair[1].1.shape)).collect();
        self.marker.as_ref().map_or_else(ratios, |marker| marker.steps.clone())
    }

    /// The version in which we can add to this image. Those before 0.4 become 0.4.
    pub fn writable_version(&self) -> Result<Version> {
        match self.node.format {
            ZarrFormat::V2 => Ok(Version::V0_4),
            ZarrFormat::V3 => {
                self.version.parse().ok().filter(|&version| version != Version::V0_4).ok_or_else(|| {
                    let problem =
                        format!("an image of version {} can't be added to. Convert it first", self.version);
                    Error::invalid(problem).about(&self.node.location)
                })
            }
        }
    }

    /// The axes as the image lists them, if it does so in the form of 0.4 and later.
    pub fn listed_axes(&self) -> Option<Vec<Value>> {
        let listed = listed_axes(self.entries().first()?)?;
        listed.iter().all(|axis| axis["name"].is_string()).then(|| listed.clone())
    }
}

/// The whole factors that lead from `fine` to `coarse`, whether their writer rounded up or down.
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

//! One image or array of a plan, with its levels and its final metadata.
//!
//! `Pyramid`, `Level`, `ArrayLayout` and `DisplaySettings` are stored in the journal. Renaming one of their fields
//! would keep an interrupted write of an earlier release from being resumed.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::layout::{resized, unbounded_shape};
use crate::base::{Dims, Grid, lcm, zip_with};
use crate::kernels::Method;
use crate::zarr::{
    ArrayLayout, Attributes, Axis, AxisName, Channel, Contrast, DatasetEntry, Description, Document,
    Downsampling, FileNumbers, Group, MANIFEST, Manifest, Multiscale, RECORD, Version, join_path, namespace,
    namespace_mut, omero,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Level {
    /// Relative to the destination.
    pub path: String,
    pub layout: ArrayLayout,
    /// The downsampling factors to the next level; `None` for the last.
    pub factors: Option<Dims>,
    /// False for a level 0 that is already stored, and only read.
    pub is_written: bool,
}

impl Level {
    /// Returns the grid of cells: the smallest boxes that are both whole chunks and whole windows.
    pub fn cells(&self) -> Grid {
        let ArrayLayout { shape, chunks, .. } = &self.layout;
        let cell =
            self.factors.as_ref().map_or_else(|| chunks.clone(), |factors| zip_with(chunks, factors, lcm));
        Grid::new(shape, &zip_with(&cell, shape, |cell, length| cell.min(length).max(1)))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pyramid {
    pub method: Method,
    pub levels: Vec<Level>,
}

impl Pyramid {
    /// Returns each level's cumulative downsampling factors from level 0.
    pub fn totals(&self) -> Vec<Dims> {
        let mut totals = vec![Dims::from_elem(1, self.levels[0].layout.shape.len())];
        for (above, factors) in self.levels.iter().filter_map(|level| level.factors.as_ref()).enumerate() {
            totals.push(zip_with(&totals[above], factors, usize::saturating_mul));
        }
        totals
    }
}

/// The `omero` display settings, without the contrast limits, which come from the pixels.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct DisplaySettings {
    pub channel_axis: Option<usize>,
    /// Whether to leave fill pixels out of the contrast limits, because they were never acquired.
    pub skips_fill: bool,
    channels: Vec<Channel>,
    middle_plane: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum OutputMetadata {
    Array(Attributes),
    Image(Group, Version),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Output {
    /// Relative to the destination.
    pub path: String,
    pub pyramid: Pyramid,
    /// Present if an `omero` entry is to be made from a sample of level 0.
    pub display: Option<DisplaySettings>,
    /// The attributes of each level's array. May be shorter than the list of levels.
    pub level_attributes: Vec<Attributes>,
    record: OutputMetadata,
}

/// The resolved settings of an image, from which its [`Output`] is built.
pub(super) struct ImagePlan {
    /// Relative to the destination.
    pub path: String,
    pub description: Description,
    pub version: Version,
    pub downsampling: Downsampling,
    /// The layout of level 0, from which the other levels' layouts are derived.
    pub layout: ArrayLayout,
    /// The group metadata to which the image's own attributes are added.
    pub group: Group,
    /// One entry per level if the `per_level` option is set, and empty otherwise.
    pub listed: Vec<CustomLevel>,
    /// The axes that can grow, on which chunks and shards aren't clamped.
    pub growing: Dims,
    /// The attributes of each level's array. May be shorter than the list of levels.
    pub level_attributes: Vec<Attributes>,
}

/// A level with its own layout and coordinates.
pub(super) struct CustomLevel {
    pub layout: ArrayLayout,
    pub axes: Vec<Axis>,
    /// False if the level's coordinate transformations are only a scale.
    pub has_translation: bool,
}

impl ImagePlan {
    pub fn new(
        path: String,
        description: Description,
        version: Version,
        downsampling: Downsampling,
        layout: ArrayLayout,
    ) -> Self {
        let group = Group::based_on(None, version.format());
        Self {
            path,
            description,
            version,
            downsampling,
            layout,
            group,
            listed: Vec::new(),
            growing: Dims::new(),
            level_attributes: Vec::new(),
        }
    }

    pub fn levels(&self) -> Vec<(DatasetEntry, Dims)> {
        let (axes, method) = (&self.description.axes, self.downsampling.method);
        let mut totals = vec![1.0; axes.len()];
        let mut levels =
            vec![(DatasetEntry { path: "0".into(), axes: axes.clone() }, self.layout.shape.clone())];
        for (above, factors) in self.downsampling.steps.iter().enumerate() {
            totals.iter_mut().zip(factors).for_each(|(total, &factor)| *total *= factor as f64);
            let coarser = |(axis, &total): (&Axis, &f64)| {
                let shift = if method == Method::Nearest { 0.0 } else { (total - 1.0) / 2.0 };
                Axis {
                    scale: axis.scale * total,
                    translation: axis.translation + shift * axis.scale,
                    ..axis.clone()
                }
            };
            let dataset = DatasetEntry {
                path: (above + 1).to_string(),
                axes: axes.iter().zip(&totals).map(coarser).collect(),
            };
            levels.push((dataset, zip_with(&levels[above].1, factors, usize::div_ceil)));
        }
        levels.iter_mut().zip(&self.listed).for_each(|(level, listed)| level.0.axes = listed.axes.clone());
        levels
    }

    /// Builds the output. `kept` is the path of a stored level 0 to keep, and `amend` edits `multiscales`.
    pub fn into_output_with(mut self, kept: Option<&str>, amend: impl FnOnce(&mut Vec<Value>)) -> Output {
        let (mut datasets, shapes): (Vec<_>, Vec<_>) = self.levels().into_iter().unzip();
        if let Some(path) = kept {
            datasets[0].path = path.into();
        }
        let levels = datasets.iter().zip(&shapes).enumerate().map(|(number, (dataset, shape))| Level {
            path: join_path(&self.path, &dataset.path),
            layout: self.listed.get(number).map_or_else(
                || ArrayLayout {
                    shape: shape.clone(),
                    ..resized(&self.layout, &unbounded_shape(shape, &self.growing))
                },
                |listed| ArrayLayout {
                    dimension_names: self.layout.dimension_names.clone(),
                    ..listed.layout.clone()
                },
            ),
            factors: self.downsampling.steps.get(number).cloned(),
            is_written: number > 0 || kept.is_none(),
        });
        let pyramid = Pyramid { method: self.downsampling.method, levels: levels.collect() };

        let description = self.description;
        let name = description.name.clone().unwrap_or_else(|| "image".into());
        let mut multiscales =
            vec![Multiscale { name, datasets, downsampling: self.downsampling }.to_json(self.version)];
        let is_bare = |listed: &CustomLevel| !listed.has_translation && self.version != Version::V0_6;
        for (number, _) in self.listed.iter().enumerate().filter(|(_, listed)| is_bare(listed)) {
            multiscales[0]["datasets"][number]["coordinateTransformations"].as_array_mut().map(Vec::pop);
        }
        amend(&mut multiscales);
        let others = std::mem::take(&mut self.group.attributes);
        let ome = namespace_mut(&mut self.group.attributes, self.version);
        ome.insert("multiscales".into(), multiscales.into());
        ome.insert(if description.label.is_some() { "image-label" } else { "omero" }.into(), Value::Null);
        merge(&mut self.group.attributes, others);
        self.group.attributes.extend(description.attrs.clone());

        let ome = namespace_mut(&mut self.group.attributes, self.version);
        let display = match description.label {
            Some(ref label) if ome["image-label"].is_null() => {
                ome["image-label"] = label.clone().into();
                if self.version == Version::V0_4 {
                    ome["image-label"]["version"] = json!(self.version);
                }
                None
            }
            None if ome["omero"].get("channels").is_none() => Some(DisplaySettings {
                channel_axis: description.position(AxisName::C),
                middle_plane: description.position(AxisName::Z).map_or(0, |axis| self.layout.shape[axis] / 2),
                skips_fill: false,
                channels: description.channels,
            }),
            _ => None,
        };
        Output {
            path: self.path,
            pyramid,
            display,
            level_attributes: self.level_attributes,
            record: OutputMetadata::Image(self.group, self.version),
        }
    }
}

/// Recursively adds the keys of `others` that are missing or null in `ours`.
fn merge(ours: &mut Attributes, others: Attributes) {
    for (key, value) in others {
        match (ours.get_mut(&key), value) {
            (Some(Value::Object(ours)), Value::Object(others)) => merge(ours, others),
            (None | Some(Value::Null), value) => drop(ours.insert(key, value)),
            _ => {}
        }
    }
}

impl Output {
    pub(super) fn array(layout: ArrayLayout, attributes: Attributes) -> Self {
        let level = Level { path: String::new(), layout, factors: None, is_written: true };
        let pyramid = Pyramid { method: Method::Nearest, levels: vec![level] };
        Self {
            path: String::new(),
            pyramid,
            display: None,
            level_attributes: Vec::new(),
            record: OutputMetadata::Array(attributes),
        }
    }

    pub fn attributes_mut(&mut self) -> &mut Attributes {
        match &mut self.record {
            OutputMetadata::Array(attributes) | OutputMetadata::Image(Group { attributes, .. }, _) => {
                attributes
            }
        }
    }

    /// Adopts the attributes that someone else changed during the write, from `before` to `now`.
    pub fn adopt_changed_attributes(&mut self, before: &Attributes, now: Attributes) {
        let is_theirs = |key: &String| !matches!(key.as_str(), "ome" | "multiscales");
        self.attributes_mut()
            .extend(now.into_iter().filter(|(key, value)| is_theirs(key) && before.get(key) != Some(value)));
    }

    /// Returns whether `stored` has all the planned attributes that don't depend on the pixels.
    pub fn is_described_by(&self, stored: &Attributes, with_windows: bool) -> bool {
        let (OutputMetadata::Array(planned) | OutputMetadata::Image(Group { attributes: planned, .. }, _)) =
            &self.record;
        let has_all = |planned: &Attributes, stored: &Attributes| {
            planned.iter().all(|(key, value)| {
                matches!(key.as_str(), "ome" | "omero" | RECORD) || stored.get(key) == Some(value)
            })
        };
        let has_channel = |(index, channel): (usize, &Channel)| {
            let entry = &namespace(stored).get("omero").unwrap_or(&Value::Null)["channels"][index];
            channel.name.as_ref().is_none_or(|name| entry["label"] == **name)
                && channel.color.is_none_or(|color| entry["color"] == color.to_string())
                && channel.window.filter(|_| with_windows).is_none_or(|(start, end)| {
                    entry["window"]["start"] == start && entry["window"]["end"] == end
                })
        };
        has_all(planned, stored)
            && has_all(namespace(planned), namespace(stored))
            && self.display.iter().flat_map(|display| display.channels.iter().enumerate()).all(has_channel)
    }

    /// Returns the path and metadata files of each node. `files` lists the stored files of each level.
    pub fn documents(&self, contrasts: &[Contrast], files: &[FileNumbers]) -> Vec<(&str, Vec<Document>)> {
        let written = self.pyramid.levels.iter().enumerate().filter(|(_, level)| level.is_written);
        let arrays = written.map(|(number, Level { path, layout, .. })| {
            let mut attributes = self.level_attributes.get(number).cloned().unwrap_or_default();
            let manifest =
                Manifest::to_json(files.get(number).unwrap_or(&FileNumbers::new()), &layout.file_grid());
            attributes.insert(MANIFEST.into(), manifest);
            (path.as_str(), layout.documents(attributes))
        });
        match self.record.clone() {
            OutputMetadata::Array(attributes) => {
                vec![(&self.path, self.pyramid.levels[0].layout.documents(attributes))]
            }
            OutputMetadata::Image(mut group, version) => {
                if let Some(DisplaySettings { channels, middle_plane, .. }) = &self.display {
                    let entry = &mut namespace_mut(&mut group.attributes, version)["omero"];
                    if let Value::Object(given) =
                        std::mem::replace(entry, omero(channels, contrasts, *middle_plane))
                    {
                        given.into_iter().for_each(|(key, value)| entry[key] = value);
                    }
                }
                arrays.chain([(self.path.as_str(), group.documents())]).collect()
            }
        }
    }
}

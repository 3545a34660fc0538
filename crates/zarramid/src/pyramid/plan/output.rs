//! One image or array of a plan, and the metadata that it ends with.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::storage::{endless, resized};
use crate::base::{Dims, Grid, lcm, zip_with};
use crate::kernels::Method;
use crate::zarr::{
    ArrayLayout, Attributes, Axis, AxisName, Channel, Contrast, DatasetEntry, Description, Document,
    Downsampling, FileNumbers, Group, MANIFEST, Manifest, Multiscale, RECORD, Version, join_path, namespace,
    namespace_mut, omero,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Level {
    /// Within the destination.
    pub path: String,
    pub layout: ArrayLayout,
    /// To the next level; `None` for the last.
    pub factors: Option<Dims>,
    /// False for a level 0 that is already stored, and only read.
    pub is_written: bool,
}

impl Level {
    /// The units in which the level is processed: whole chunks that are also whole windows.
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
    /// For each level, how many pixels of level 0 one of its own stands for.
    pub fn totals(&self) -> Vec<Dims> {
        let mut totals = vec![Dims::from_elem(1, self.levels[0].layout.shape.len())];
        for (above, factors) in self.levels.iter().filter_map(|level| level.factors.as_ref()).enumerate() {
            totals.push(zip_with(&totals[above], factors, usize::saturating_mul));
        }
        totals
    }
}

/// The `omero` entry, but for what only the pixels can tell.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Display {
    pub channel_axis: Option<usize>,
    /// Whether the fill value stands for what was never acquired, and so says nothing of the contrast.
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
    /// Within the destination.
    pub path: String,
    pub pyramid: Pyramid,
    /// Present if an `omero` entry is to be made from a sample of level 0.
    pub display: Option<Display>,
    /// The attributes of each level's array, as far as any have some.
    pub level_attributes: Vec<Attributes>,
    record: OutputMetadata,
}

/// Everything that decides an image.
pub(super) struct ImagePlan {
    /// Within the destination.
    pub path: String,
    pub description: Description,
    pub version: Version,
    pub downsampling: Downsampling,
    /// Level 0's, from which the others' follow.
    pub layout: ArrayLayout,
    /// The group's metadata, apart from what is set here.
    pub group: Group,
    /// Every level, if each was given its own options.
    pub listed: Vec<ListedLevel>,
    /// The axes that can grow, on which chunks and shards aren't clamped.
    pub growing: Dims,
    /// The attributes of each level's array, as far as any have some.
    pub level_attributes: Vec<Attributes>,
}

/// A level that doesn't simply follow from level 0.
pub(super) struct ListedLevel {
    pub layout: ArrayLayout,
    pub axes: Vec<Axis>,
    /// False if its transformations are to be a scale alone.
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
        let group = Group::continuing(None, version.format());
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

    /// The levels' paths, shapes and coordinates.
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

    /// The output that keeps the level 0 at `kept`, if given; `amend` may change the `multiscales` list.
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
                    ..resized(&self.layout, &endless(shape, &self.growing))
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
        let is_bare = |listed: &ListedLevel| !listed.has_translation && self.version != Version::V0_6;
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
            None if ome["omero"].get("channels").is_none() => Some(Display {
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

/// Adds what `ours` lacks from `others`, also within the `ome` namespace.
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

    /// The names of its axes, if it has any.
    pub fn axis_names(&self) -> Vec<String> {
        let OutputMetadata::Image(group, Version::V0_4) = &self.record else {
            return self.pyramid.levels[0].layout.dimension_names.clone().unwrap_or_default();
        };
        let axes = group.attributes["multiscales"][0]["axes"].as_array().into_iter().flatten();
        axes.filter_map(|axis| Some(axis["name"].as_str()?.into())).collect()
    }

    /// Those of its own node.
    pub fn attributes_mut(&mut self) -> &mut Attributes {
        match &mut self.record {
            OutputMetadata::Array(attributes) | OutputMetadata::Image(Group { attributes, .. }, _) => {
                attributes
            }
        }
    }

    /// Takes on the attributes that someone else has set on its node, which had `before` and has `now`.
    pub fn absorb(&mut self, before: &Attributes, now: Attributes) {
        let is_theirs = |key: &String| !matches!(key.as_str(), "ome" | "multiscales");
        self.attributes_mut()
            .extend(now.into_iter().filter(|(key, value)| is_theirs(key) && before.get(key) != Some(value)));
    }

    /// Whether `stored` has all the attributes that it would write, as far as those don't depend on the pixels.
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

    /// The metadata files of each of its nodes, by their path within the destination. Each level has these `files`.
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
                if let Some(Display { channels, middle_plane, .. }) = &self.display {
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

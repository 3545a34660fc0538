//! Opens the datasets of an N5 container as series, or the one dataset that a path names.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::array::{ATTRIBUTES, N5Array, attributes, is_dataset};
use crate::base::{Error, Result, interrupt};
use crate::formats::acquisition::Acquisition;
use crate::formats::dataset::Dataset;
use crate::formats::format::{Format, FormatInfo, OpenRequest};
use crate::formats::guess::{guessed_axes, is_ambiguous, named_axes};
use crate::formats::input::{Input, has_extension};
use crate::formats::source::{MetadataFile, Source};
use crate::storage::{EntryKind, Location};
use crate::zarr::AxisName;

/// The most groups and datasets that are looked at, and how deep.
const MAX_NODES: usize = 1 << 16;
const MAX_DEPTH: usize = 32;

/// The name of the finest level in a group of levels.
const FIRST_LEVEL: &str = "s0";

pub(crate) struct N5Format;

impl Format for N5Format {
    fn info(&self) -> FormatInfo {
        FormatInfo {
            name: "N5",
            extensions: &["n5"],
            description: "Each dataset of the folder as a series, or one that is named as in folder.n5/raw",
            stacks: false,
        }
    }

    fn recognizes(&self, input: &Input) -> Result<bool> {
        let is_in_container = |folder: &Location| {
            folder.path().iter().any(|part| has_extension(&part.to_string_lossy(), &["n5"]))
        };
        match input {
            Input::Folder(folder, None) if is_in_container(folder) => Ok(true),
            Input::Folder(folder, None) => {
                Ok(attributes(folder).is_ok_and(|it| it.get("n5").is_some() || is_dataset(&it)))
            }
            // A web server has no folders.
            Input::Missing(folder) if !folder.can_list() && is_in_container(folder) => {
                Ok(folder.join(ATTRIBUTES).is_file()?
                    || folder.join(FIRST_LEVEL).join(ATTRIBUTES).is_file()?)
            }
            _ => Ok(false),
        }
    }

    fn open(&self, input: Input, request: OpenRequest) -> Result<Dataset> {
        let root = input.location();
        let (mut walk, mut images) = (N5Walk::default(), Vec::new());
        walk.enter(root, String::new(), 0)?;
        if walk.datasets.is_empty() && !root.can_list() {
            return Err(Error::format(
                root,
                "a web server can't list the datasets in it. Give the address of one",
            ));
        }
        let mut shared = Acquisition::default();
        let all = walk.attributes;
        shared.metadata.push(MetadataFile::json("n5-attributes.json", move || Ok(all.clone())));
        let has_others = walk.datasets.len() > 1;
        for (name, folder, attributes) in walk.datasets {
            let long_axes =
                attributes["dimensions"].as_array().into_iter().flatten().filter(|&len| *len != 1).count();
            if !has_others || long_axes > 1 {
                let acquisition = Acquisition { name: Some(name), ..shared.clone() };
                images.push(describe(
                    N5Array::new(folder, &attributes)?,
                    &attributes,
                    acquisition,
                    images.len(),
                )?);
            }
        }
        Ok(Dataset::images(
            request.choose(root, images, |image| image.info().into())?.map(|(image, _)| image),
        ))
    }
}

#[derive(Default)]
struct N5Walk {
    /// The name, folder and attributes of each dataset. Of a group of levels, only the finest is listed.
    datasets: Vec<(String, Location, Value)>,
    /// The attributes of everything, by path.
    attributes: Map<String, Value>,
    count: usize,
}

impl N5Walk {
    fn enter(&mut self, folder: &Location, path: String, depth: usize) -> Result<()> {
        interrupt::check()?;
        self.count += 1;
        if self.count > MAX_NODES || depth > MAX_DEPTH {
            return Err(Error::format(
                folder,
                "there are too many groups and datasets to list. Give the path of one",
            ));
        }
        let own = attributes(folder)?;
        self.attributes.extend(own.is_object().then(|| (format!("/{path}"), own.clone())));
        if is_dataset(&own) {
            self.datasets.push((path, folder.clone(), own));
            return Ok(());
        }
        let (level, has_levels) = (folder.join(FIRST_LEVEL), self.datasets.len());
        let mut first = attributes(&level)?;
        if is_dataset(&first) {
            self.attributes.insert(format!("/{path}/{FIRST_LEVEL}").replace("//", "/"), first.clone());
            // The group may give the coordinates for all its levels.
            for (key, value) in own.as_object().into_iter().flatten() {
                first.as_object_mut().map(|first| first.entry(key).or_insert(value.clone()));
            }
            self.datasets.push((path.clone(), level, first));
        }
        let has_levels = self.datasets.len() > has_levels;
        let is_level = |name: &String| {
            has_levels && name.strip_prefix('s').is_some_and(|rest| rest.parse::<u8>().is_ok())
        };
        let names = if folder.can_list() { folder.list()? } else { Vec::new() };
        let mut names = folder
            .filter_by_kind(EntryKind::Folder, names.into_iter().filter(|name| !is_level(name)).collect())?;
        names.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        let within = |name: &str| format!("{path}/{name}").trim_start_matches('/').to_owned();
        names.iter().try_for_each(|name| self.enter(&folder.join(name), within(name), depth + 1))
    }
}

fn describe(
    array: N5Array,
    attributes: &Value,
    mut acquisition: Acquisition,
    number: usize,
) -> Result<Arc<dyn Source>> {
    let shape = &array.info.shape;
    // COSEM's `transform` lists the axes slowest first, and the attributes of N5's own viewers fastest first.
    let listed = |ordered: &str, reversed: &[&Value]| match attributes["transform"][ordered].as_array() {
        Some(values) => values.clone(),
        None => reversed.iter().find_map(|it| it.as_array()).into_iter().flatten().rev().cloned().collect(),
    };
    let resolution = &attributes["pixelResolution"];
    let sizes = listed("scale", &[&resolution["dimensions"], resolution, &attributes["resolution"]]);
    let (units, labels) = (listed("units", &[&attributes["units"]]), listed("axes", &[&attributes["axes"]]));
    let (offsets, factors) =
        (listed("translate", &[&attributes["offset"]]), listed("", &[&attributes["downsamplingFactors"]]));

    let labels = Vec::from_iter(labels.iter().map(|label| label.as_str().unwrap_or_default()));
    let spatial = AxisName::ALL
        .get(5 - sizes.len().min(3)..)
        .filter(|_| sizes.len() == shape.len() && shape.len() <= 3);
    let names = named_axes(&labels, shape)
        .or(spatial.map(|names| names.iter().copied().map(Some).collect()))
        .or_else(|| {
            acquisition.axes_are_guessed = is_ambiguous(shape);
            guessed_axes(shape)
        });
    let names = names.ok_or_else(|| {
        Error::format(
            &array.info.origin,
            format_args!("its shape {shape:?} is not that of an image. Give a dataset with 2 to 5 axes"),
        )
    })?;
    // A shorter list is about the spatial axes.
    let is_described =
        |name: &Option<AxisName>| sizes.len() == shape.len() || name.is_some_and(AxisName::is_space);
    for (back, name) in names.iter().rev().filter(|name| is_described(name)).enumerate() {
        let entry = |values: &[Value]| values.iter().nth_back(back).cloned().unwrap_or_default();
        if let Some((name, size)) = name.filter(|&name| name != AxisName::C).zip(entry(&sizes).as_f64()) {
            let unit = [entry(&units), resolution["unit"].clone(), attributes["unit"].clone()];
            let factor =
                entry(&factors).as_f64().filter(|_| attributes.get("transform").is_none()).unwrap_or(1.0);
            acquisition.set_scale(
                name,
                size * factor,
                unit.iter().find_map(Value::as_str).unwrap_or_default(),
            );
            acquisition.set_translation(name, entry(&offsets).as_f64().unwrap_or(0.0));
        }
    }
    Ok(acquisition.into_image(array, names, number))
}

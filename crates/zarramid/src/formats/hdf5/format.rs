//! Opens the datasets of any HDF5 file as series, or the one that a path such as `file.h5/raw` names.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::array::Hdf5Array;
use super::attributes::{attribute_numbers, attribute_text, sample_type, to_json};
use super::file::{Hdf5Input, Hdf5Node, has_signature};
use crate::base::{Error, ErrorKind, Result};
use crate::formats::acquisition::Acquisition;
use crate::formats::dataset::Dataset;
use crate::formats::format::{Format, FormatInfo, OpenRequest};
use crate::formats::guess::{guessed_axes, is_ambiguous, named_axes};
use crate::formats::input::{Input, has_extension};
use crate::formats::input_file::InputFile;
use crate::formats::source::{MetadataFile, Source, SourceInfo};
use crate::storage::Location;
use crate::zarr::AxisName::{self, X, Y, Z};
use crate::zarr::parse_json;

const EXTENSIONS: &[&str] = &["h5", "hdf5", "hdf", "he5"];
/// The other formats whose datasets can be named in a path.
const CONTAINER_EXTENSIONS: &[&str] = &["ims", "mat", "nxs"];

pub(crate) struct Hdf5Format;

impl Format for Hdf5Format {
    fn info(&self) -> FormatInfo {
        FormatInfo {
            name: "HDF5",
            extensions: EXTENSIONS,
            description: "Each dataset as a series, or one that is named as in file.h5/raw",
            stacks: false,
        }
    }

    fn recognizes(&self, input: &Input) -> Result<bool> {
        // A block for the user's own data may put the signature beyond the header.
        let may_have_block = input.header().len() > 1000 && input.has_extension(&["h5", "hdf5"]);
        Ok(has_signature(input) || may_have_block || split_path(input)?.is_some())
    }

    fn open(&self, input: Input, request: OpenRequest) -> Result<Dataset> {
        let origin = input.location().clone();
        let (file, path) = match split_path(&input)? {
            Some((file, path)) => (InputFile::open(&file)?, path),
            None => (input.into_file()?, String::new()),
        };
        let file = Hdf5Input::open(file)?;
        let mut shared = Acquisition::default();
        let datasets = match file.dataset(&path)? {
            Some(dataset) => vec![(path.clone(), dataset)],
            None => images_in(&file, &path, &mut shared.notices)?,
        };
        if datasets.is_empty() {
            return Err(match file.group(&path)? {
                Some(_) => {
                    Error::format(origin, "it has no dataset of numbers with 2 to 5 axes. Check the path")
                }
                None => Error::new(
                    ErrorKind::NotFound,
                    "the file has no such dataset. `zarramid info` lists those that it has",
                )
                .at(origin),
            });
        }
        let own = file.clone();
        shared.metadata.push(MetadataFile::json("hdf5-attributes.json", move || all_attributes(&own, &path)));

        let image = |((path, dataset), number): ((String, hdf5_reader::Dataset), usize)| {
            let attributes = file.call(|_| Ok(to_json(dataset.attributes())))?;
            let array = Hdf5Array::new(&file, &path, dataset)?;
            describe(array, &attributes, Acquisition { name: Some(path), ..shared.clone() }, number)
        };
        let images = datasets.into_iter().zip(0..).map(image).collect::<Result<Vec<_>>>()?;
        Ok(Dataset::images(
            request.choose(origin, images, |image| image.info().into())?.map(|(image, _)| image),
        ))
    }
}

/// Splits a path that leads into an HDF5 file into that file and the path within it.
fn split_path(input: &Input) -> Result<Option<(Location, String)>> {
    let Input::Missing(location) = input else { return Ok(None) };
    for file in std::iter::successors(location.parent(), Location::parent) {
        let name = file.name();
        if (has_extension(&name, EXTENSIONS) || has_extension(&name, CONTAINER_EXTENSIONS))
            && file.is_file()?
        {
            let within =
                location.path().iter().skip(file.path().iter().count()).map(|part| part.to_string_lossy());
            return Ok(Some((file, Vec::from_iter(within).join("/"))));
        }
    }
    Ok(None)
}

/// Returns the datasets under `path` that can be images, and notes those that can't be read.
fn images_in(
    file: &Hdf5Input,
    path: &str,
    notices: &mut Vec<String>,
) -> Result<Vec<(String, hdf5_reader::Dataset)>> {
    let (mut images, mut left_out) = (Vec::new(), None);
    for (path, node) in file.walk(path)? {
        let Hdf5Node::Dataset(dataset) = node else { continue };
        let long_axes = |dataset: &hdf5_reader::Dataset| match sample_type(dataset.dtype()) {
            Some(_) if !dataset.shape().contains(&0) => {
                dataset.shape().iter().filter(|&&len| len > 1).count()
            }
            _ => 0,
        };
        match dataset {
            Ok(dataset) if long_axes(&dataset) < 2 => {}
            Ok(dataset) if long_axes(&dataset) <= 5 => images.push((path, *dataset)),
            Ok(_) => notices.push(format!("the dataset {path:?} has more than five axes, and is left out")),
            Err(error) => {
                notices.push(format!("the dataset {path:?} is left out, because {}", error.reason()));
                left_out = Some(error);
            }
        }
    }
    left_out.filter(|_| images.is_empty()).map_or(Ok(images), Err)
}

/// Returns the attributes under `path`. For a dataset, those are its own and the file's.
fn all_attributes(file: &Hdf5Input, path: &str) -> Result<Map<String, Value>> {
    let Some(dataset) = file.dataset(path)? else { return file.all_attributes(path) };
    let own = file.call(|_| Ok(to_json(dataset.attributes())))?;
    Ok(Map::from_iter([("/".into(), file.attributes("")?.into()), (format!("/{path}"), own.into())]))
}

fn describe(
    array: Hdf5Array,
    attributes: &Map<String, Value>,
    mut acquisition: Acquisition,
    number: usize,
) -> Result<Arc<dyn Source>> {
    let SourceInfo { origin, shape, .. } = &array.info;
    // Fiji's plug-in and PlantSeg give the size of a voxel, z first.
    let sizes = attribute_numbers(attributes, "element_size_um");
    let spatial = &[Z, Y, X][3 - sizes.len().min(3)..];
    spatial.iter().zip(sizes).for_each(|(&name, size)| acquisition.set_scale(name, size, "um"));
    let of_sizes = || (spatial.len() == shape.len()).then(|| spatial.iter().copied().map(Some).collect());
    let names = stated_axes(attributes, shape).or_else(of_sizes).or_else(|| {
        acquisition.axes_are_guessed = is_ambiguous(shape);
        guessed_axes(shape)
    });
    let names = names.filter(|_| !shape.contains(&0)).ok_or_else(|| {
        Error::format(
            origin,
            format_args!("its shape {shape:?} is not that of an image. Give a dataset with 2 to 5 axes"),
        )
    })?;
    Ok(acquisition.into_image(array, names, number))
}

/// Returns the axes that ilastik's `axistags`, HDF5's dimension labels or an attribute `axes` name.
fn stated_axes(attributes: &Map<String, Value>, shape: &[usize]) -> Option<Vec<Option<AxisName>>> {
    let tags: Option<Value> =
        attribute_text(attributes, "axistags").and_then(|text| parse_json(text.as_bytes()).ok());
    let keys = tags.and_then(|tags| {
        Some(Value::from_iter(tags["axes"].as_array()?.iter().map(|axis| axis["key"].clone())))
    });
    let candidates = [keys.as_ref(), attributes.get("DIMENSION_LABELS"), attributes.get("axes")];
    candidates.into_iter().flatten().find_map(|labels| {
        let labels: Vec<String> = match labels {
            Value::String(letters) => {
                letters.chars().filter(|it| it.is_alphabetic()).map(String::from).collect()
            }
            labels => {
                labels.as_array()?.iter().map(|label| label.as_str().unwrap_or_default().into()).collect()
            }
        };
        named_axes(&labels, shape)
    })
}

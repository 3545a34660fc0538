//! Imaris files: HDF5 with one padded volume for each level, time point and channel, and metadata as text.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::acquisition::Acquisition;
use super::colors::visible_color;
use super::dataset::Dataset;
use super::format::{Format, FormatInfo, OpenRequest};
use super::hdf5::{self, Hdf5Array, Hdf5Input, attribute_numbers, attribute_text};
use super::input::Input;
use super::input_file::InputFile;
use super::source::{MetadataFile, Source};
use super::tiles::Volumes;
use crate::base::{Error, Result};
use crate::zarr::AxisName::{self, X, Y, Z};
use crate::zarr::{Channel, units};

pub(crate) struct ImarisFormat;

impl Format for ImarisFormat {
    fn info(&self) -> FormatInfo {
        FormatInfo {
            name: "Imaris",
            extensions: &["ims"],
            description: "Imaris 5.5 and later, as Andor Fusion and many light sheets write them too",
            stacks: false,
        }
    }

    fn recognizes(&self, input: &Input) -> Result<bool> {
        let has_layout = || {
            Hdf5Input::open(InputFile::open(input.location())?)?.group(&first_level(0)).map(|it| it.is_some())
        };
        Ok(hdf5::has_signature(input) && (input.has_extension(&["ims"]) || has_layout()?))
    }

    fn open(&self, input: Input, request: OpenRequest) -> Result<Dataset> {
        let (file, mut images) = (Hdf5Input::open(input.into_file()?)?, Vec::new());
        while file.group(&first_level(images.len()))?.is_some() {
            images.push(open_image(&file, images.len())?);
        }
        let chosen = request.choose(&file.location, images, |image| image.info().into())?;
        Ok(Dataset::images(chosen.map(|(image, _)| image)))
    }
}

/// Returns the name of a group of the image `number`. The first image's groups have no number.
fn numbered(group: &str, number: usize) -> String {
    if number == 0 { group.into() } else { format!("{group}{number}") }
}

fn first_level(number: usize) -> String {
    numbered("DataSet", number) + "/ResolutionLevel 0"
}

fn open_image(file: &Arc<Hdf5Input>, number: usize) -> Result<Arc<dyn Source>> {
    let (level, info) = (first_level(number), numbered("DataSetInfo", number));
    let count = |path: &str, prefix: &str| {
        let names = file
            .group(path)?
            .map(|group| file.call(|_| group.member_names()))
            .transpose()?
            .unwrap_or_default()
            .0;
        Ok::<_, Error>(names.iter().filter(|name| name.starts_with(prefix)).count())
    };
    let (times, channels) =
        (count(&level, "TimePoint ")?, count(&format!("{level}/TimePoint 0"), "Channel ")?);
    let image = file.attributes(&format!("{info}/Image"))?;
    let first = file.attributes(&format!("{level}/TimePoint 0/Channel 0"))?;
    let [depth, height, width] = ["Z", "Y", "X"].map(|axis| {
        let sizes = [attribute_numbers(&first, &format!("ImageSize{axis}")), attribute_numbers(&image, axis)];
        sizes.concat().first().map_or(0, |&size| size as usize)
    });

    let mut acquisition = Acquisition::default();
    let unit = attribute_text(&image, "Unit").unwrap_or("um");
    for (at, (name, len)) in [(X, width), (Y, height), (Z, depth)].into_iter().enumerate() {
        let [low, high] =
            ["ExtMin", "ExtMax"].map(|key| attribute_numbers(&image, &format!("{key}{at}")).first().copied());
        // The extents are the outer faces of the first and last voxels.
        if let Some((low, high)) = low.zip(high) {
            let size = (high - low) / len as f64;
            acquisition.set_scale(name, units::rounded(size), unit);
            acquisition.set_translation(name, units::rounded(low + size / 2.0));
        }
    }
    acquisition.set_times(&seconds(&file.attributes(&format!("{info}/TimeInfo"))?, times));
    let of_channel =
        |at| file.attributes(&format!("{info}/Channel {at}")).map(|attributes| channel(&attributes));
    acquisition.channels = (0..channels).map(of_channel).collect::<Result<_>>()?;
    let own = file.clone();
    acquisition.metadata.push(MetadataFile::json("imaris.json", move || own.all_attributes(&info)));

    let (own, shape) = (file.clone(), [times, channels, depth, height, width]);
    let open = move |t, c| {
        Ok(Arc::new(Hdf5Array::open(&own, &format!("{level}/TimePoint {t}/Channel {c}/Data"))?) as _)
    };
    let mut source = Volumes::source(file.location.to_string(), shape, HashSet::new(), open)?;
    source.info.files = vec![file.location.clone()];
    Ok(acquisition.into_image(source, AxisName::ALL, number))
}

fn channel(attributes: &Map<String, Value>) -> Channel {
    let color = attribute_numbers(attributes, "Color")
        .first_chunk()
        .map(|rgb| rgb.map(|part| (part * 255.0).round() as u8));
    Channel {
        name: attribute_text(attributes, "Name")
            .filter(|&name| name != "(name not specified)")
            .map(String::from),
        color: color.and_then(visible_color),
        window: attribute_numbers(attributes, "ColorRange").first_chunk().map(|&[start, end]| (start, end)),
        ..Channel::default()
    }
}

/// Returns the time of each of `count` time points since the first.
fn seconds(times: &Map<String, Value>, count: usize) -> Vec<f64> {
    let time =
        |at: usize| humantime::parse_rfc3339_weak(attribute_text(times, &format!("TimePoint{at}"))?).ok();
    (1..=count).map_while(|at| Some(time(at)?.duration_since(time(1)?).ok()?.as_secs_f64())).collect()
}

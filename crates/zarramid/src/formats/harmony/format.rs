//! Finds the index of an export, and sorts its images into time points, channels and planes.

use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::index::{INDEX_NAMES, IndexRecord, ROOT, each_image};
use crate::base::{DType, Error, Result};
use crate::formats::binary::decode_text;
use crate::formats::colors::color_of_wavelength;
use crate::formats::dataset::Dataset;
use crate::formats::format::{Format, FormatInfo, OpenRequest};
use crate::formats::input::{Input, has_extension};
use crate::formats::measurement::{
    Measurement, PlaneFile, StageOrigin, add_channel, list_places, median_interval, scaled_axis,
};
use crate::formats::plate::PlateSource;
use crate::formats::xml_stream::seconds;
use crate::storage::Location;
use crate::zarr::AxisName::{T, X, Y, Z};
use crate::zarr::{Channel, MAX_POSITION, units};

pub(crate) struct HarmonyFormat;

impl Format for HarmonyFormat {
    fn info(&self) -> FormatInfo {
        FormatInfo {
            name: "Revvity Harmony",
            extensions: &["xml"],
            description: "The folder of a plate from an Operetta or Opera Phenix, or its Index.xml",
            stacks: false,
        }
    }

    fn recognizes(&self, input: &Input) -> Result<bool> {
        match input {
            Input::Folder(folder, None) if folder.can_list() => Ok(!find_indexes(folder)?.is_empty()),
            _ => Ok(is_index(input)),
        }
    }

    fn is_plate(&self, _: &Input) -> bool {
        true
    }

    fn is_plate_member(&self, name: &str) -> bool {
        static NAME: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?i)^(images$|index$|r\d+c\d+($|f\d))").expect("it is valid"));
        NAME.is_match(name)
    }

    fn open(&self, input: Input, request: OpenRequest) -> Result<Dataset> {
        let index = match &input {
            Input::Folder(folder, _) => match &find_indexes(folder)?[..] {
                [] => return Err(Error::not_found(folder)),
                // The usual names are those of one measurement's index in several forms.
                [first, second, ..]
                    if !INDEX_NAMES.iter().any(|it| it.eq_ignore_ascii_case(&first.name())) =>
                {
                    let problem = format_args!(
                        "it has several indexes, such as {first} and {second}. Give one of them"
                    );
                    return Err(Error::format(folder, problem));
                }
                [first, ..] => first.clone(),
            },
            _ => input.location().clone(),
        };
        read_plate(&index, request).map(|plate| Dataset::Plate(plate.into()))
    }
}

fn is_index(input: &Input) -> bool {
    let start = decode_text(input.header());
    start.trim_start().starts_with('<') && start.contains(&format!("<{ROOT}"))
}

/// Returns the entry of `folder` that has one of `names`, in any letter case.
fn entry(folder: &Location, names: &[&str]) -> Result<Option<Location>> {
    let all = folder.list()?;
    let find = |name: &&str| all.iter().find(|own| own.eq_ignore_ascii_case(name));
    Ok(names.iter().find_map(find).map(|name| folder.join(name)))
}

/// Looks in `folder` and in its `Images`. The newest exports have a folder `index` beside that.
fn find_indexes(folder: &Location) -> Result<Vec<Location>> {
    let mut candidates = Vec::from_iter(entry(folder, &INDEX_NAMES)?);
    if let Some(images) = entry(folder, &["images"])? {
        candidates.extend(entry(&images, &INDEX_NAMES)?);
        for own in entry(folder, &["index"])?.iter() {
            let names = own.list()?.into_iter().filter(|name| has_extension(name, &["xml"]));
            candidates.extend(names.map(|name| own.join(&name)));
        }
    }
    let mut indexes = Vec::new();
    for candidate in candidates {
        // A copy that was cut off may have left it empty.
        let input = candidate.is_file()?.then(|| Input::file(&candidate)).transpose()?;
        if input.is_some_and(|input| is_index(&input) || input.header().is_empty()) {
            indexes.push(candidate);
        }
    }
    Ok(indexes)
}

/// The channel's number, and the number of the lifetime bin.
type ChannelId = (u16, u32);

/// The size of a channel's images and of their pixels, in y and x.
#[derive(Debug, Clone, Copy, PartialEq)]
struct FrameSize {
    shape: [usize; 2],
    pixel: [f64; 2],
}

/// The record of an image. Its `file` has no index yet.
struct ListedImage {
    file: PlaneFile,
    /// The numbers of the sequence and of the time point.
    time: (u32, u32),
    channel: ChannelId,
    plane: u16,
    depth: Option<f64>,
}

#[derive(Default)]
struct Contents {
    images: Vec<ListedImage>,
    channels: BTreeMap<ChannelId, Channel>,
    /// The first image's channel, and the size that all must share with it.
    frame: Option<(u16, FrameSize)>,
    /// The seconds at which each time point began: as planned, and by the clock.
    times: BTreeMap<(u32, u32), [Option<f64>; 2]>,
    stages: HashMap<([u16; 2], u16), [f64; 2]>,
    /// The well of each image that was planned, but not acquired.
    failed: Vec<[u16; 2]>,
}

impl Contents {
    fn add(&mut self, record: &IndexRecord, index: &Location) -> Result<()> {
        let invalid = |key: &str| {
            let (url, text) =
                (record.text("URL").unwrap_or("an image"), record.text(key).unwrap_or_default());
            Error::format(
                index,
                format_args!("the {key} of {url:?} can't be {text:?}. Export the plate again"),
            )
        };
        let count = |key| record.number::<u16>(key).ok_or_else(|| invalid(key));
        let or_zero = |key| {
            if record.text(key).is_some() {
                record.number::<u32>(key).ok_or_else(|| invalid(key))
            } else {
                Ok(0)
            }
        };
        let on_plate = |key| {
            count(key).ok().filter(|&it| (1..=MAX_POSITION).contains(&it.into())).ok_or_else(|| invalid(key))
        };
        let well = [on_plate("Row")?, on_plate("Col")?];
        let Some(url) = record.text("URL") else {
            self.failed.push(well);
            return Ok(());
        };
        if url.contains("://") {
            let problem =
                "its images are on Harmony's server. Export the measurement with its associated files";
            return Err(Error::format(index, problem));
        }
        let file = url.replace('\\', "/");
        index.descend(&file).map_err(|_| invalid("URL"))?;

        let channel = (count("ChannelID")?, or_zero("FlimID")?);
        let side = |key| count(key).ok().filter(|&len| len > 0).map(usize::from).ok_or_else(|| invalid(key));
        let size = |key| {
            record.micrometers(key).filter(|size| (1e-3..1e3).contains(size)).ok_or_else(|| invalid(key))
        };
        let frame = FrameSize {
            shape: [side("ImageSizeY")?, side("ImageSizeX")?],
            pixel: [size("ImageResolutionY")?, size("ImageResolutionX")?],
        };
        let (first, usual) = *self.frame.get_or_insert((channel.0, frame));
        if frame != usual {
            let problem = format!(
                "{url:?} of the channel {} has {:?} pixels of {:?} µm, but the channel {first} has {:?} of {:?}, so they can't be one image. Export them separately",
                channel.0, frame.shape, frame.pixel, usual.shape, usual.pixel
            );
            return Err(Error::format(index, problem));
        }
        self.channels.entry(channel).or_insert_with(|| {
            let color = record.number("MainEmissionWavelength").and_then(color_of_wavelength);
            Channel { name: record.text("ChannelName").map(String::from), color, ..Channel::default() }
        });

        let time = (or_zero("SequenceID")?, or_zero("TimepointID")?);
        let moments = || [record.number("MeasurementTimeOffset"), record.text("AbsTime").and_then(seconds)];
        self.times.entry(time).or_insert_with(moments);
        let (field, [down, across]) = (count("FieldID")?, directions(record));
        let position =
            |key| record.micrometers(key).filter(|it| it.abs() < 1.5e5).ok_or_else(|| invalid(key));
        let stage = [down * position("PositionY")? + 0.0, across * position("PositionX")? + 0.0];
        let stage = *self.stages.entry((well, field)).or_insert(stage);
        let file = PlaneFile { well, field, stage, index: [0; 3], file: file.into() };
        let (plane, depth) = (count("PlaneID")?, record.micrometers("PositionZ"));
        self.images.push(ListedImage { file, time, channel, plane, depth });
        Ok(())
    }

    /// Returns the distance between planes. Sets `mismatch` if it differs between channels or wells.
    fn spacing(&self, index: &Location, mismatch: &mut Option<String>) -> Option<f64> {
        let (mut firsts, mut usual) = (HashMap::new(), None);
        for ListedImage { file, time, channel, plane, depth } in &self.images {
            let Some(depth) = *depth else { continue };
            let (first, start) =
                *firsts.entry((file.well, file.field, time, channel)).or_insert((*plane, depth));
            let steps = f64::from(plane.abs_diff(first));
            let own = units::rounded((depth - start).abs() / steps);
            if own.is_normal() && (own - *usual.get_or_insert(own)).abs() * steps > 0.25 {
                let usual = usual.unwrap_or(own);
                *mismatch = Some(format!("{index}: some planes are {own} µm apart, and others {usual} µm"));
            }
        }
        usual
    }

    /// Returns the median time between time points: as planned if there was a plan, or else by the clock.
    fn interval(&self) -> Option<f64> {
        [0, 1].into_iter().find_map(|kind| {
            let pairs = self.times.values().zip(self.times.values().skip(1));
            median_interval(pairs.filter_map(|(start, end)| Some(end[kind]? - start[kind]?)).collect())
        })
    }

    fn failure_notice(&self, index: &Location) -> Option<String> {
        let (count, wells) = (self.failed.len(), list_places(self.failed.iter().copied())?);
        Some(format!(
            "{index}: {count} of its images were not acquired, and are left empty. They are in {wells}"
        ))
    }
}

/// Returns whether the stage's Y and X run along an image's rows and columns (1), or against them (-1).
fn directions(record: &IndexRecord) -> [f64; 2] {
    let matrix =
        record.text("OrientationMatrix").and_then(|text| serde_json::from_str::<Vec<Vec<f64>>>(text).ok());
    let sign = |axis: usize| Some(matrix.as_ref()?.get(axis)?.get(axis)?.signum());
    [sign(1).unwrap_or(-1.0), sign(0).unwrap_or(1.0)]
}

fn read_plate(index: &Location, request: OpenRequest) -> Result<PlateSource<'static>> {
    let mut contents = Contents::default();
    let plate = each_image(index, |record| contents.add(record, index).map(ControlFlow::Continue))?;
    let (Some((_, frame)), mut spacing_mismatch) = (contents.frame, None) else {
        return Err(Error::format(index, "it lists no image. Check that the measurement has run"));
    };
    let z = scaled_axis(Z, contents.spacing(index, &mut spacing_mismatch).or(Some(1.0)), "micrometer");
    let time = (scaled_axis(T, contents.interval(), "second"), contents.times.len());
    let notices = Vec::from_iter(contents.failure_notice(index));

    let (times, keys) = (Vec::from_iter(contents.times.keys()), Vec::from_iter(contents.channels.keys()));
    let first_plane = contents.images.iter().map(|image| image.plane).min().unwrap_or(1).min(1);
    let file = |ListedImage { file, time, channel, plane, .. }| PlaneFile {
        index: [
            times.partition_point(|&&it| it < time),
            keys.partition_point(|&&it| it < channel),
            (plane - first_plane).into(),
        ],
        ..file
    };
    let mut channels = Vec::new();
    for ((number, _), channel) in &contents.channels {
        add_channel(&mut channels, channel.clone(), format!("C{number:02}"), format!("C{number:02}"));
    }
    let mut folder = index.parent().unwrap_or_else(|| index.clone());
    if let Some(above) = folder.parent().filter(|_| folder.name().eq_ignore_ascii_case("index")) {
        folder = entry(&above, &["images"])?.unwrap_or(folder);
    }
    let count = |key| plate.number::<usize>(key).filter(|&count| count <= MAX_POSITION).unwrap_or(0);
    let measurement = Measurement {
        list: index.clone(),
        other_files: INDEX_NAMES.iter().map(|name| folder.join(name)).chain([index.clone()]).collect(),
        folder,
        name: plate.text("Name").map(String::from),
        identity: Vec::from_iter(
            ["Name", "MeasurementStartTime", "MeasurementID"].into_iter().filter_map(|key| plate.text(key)),
        )
        .join(" "),
        size: [count("PlateRows"), count("PlateColumns")],
        field_shape: frame.shape,
        dtype: DType::UInt16,
        plane_axes: [(Y, 0), (X, 1)]
            .map(|(name, side)| scaled_axis(name, Some(frame.pixel[side]), "micrometer")),
        z,
        time: Some(time).filter(|&(_, length)| length > 1),
        channels,
        origin: StageOrigin::Well(Vec::new()),
        files: contents.images.into_iter().map(file).collect(),
        notices,
    };
    Ok(PlateSource { spacing_mismatch, ..measurement.into_plate(request)? })
}

//! ScanImage: a page for each channel of each frame, and settings as lines of MATLAB.

use std::collections::HashMap;

use super::context::{DialectError, DialectInput, mismatch, one_page_each, split_series};
use super::{own_metadata, resolution};
use crate::base::{Result, volume};
use crate::formats::binary::{number_at, terminated_text};
use crate::formats::dimensions::{Dimension, Dimensions, MAX_PLANES};
use crate::formats::source::MetadataFile;
use crate::formats::tiff::series::{PAGE_AXES, Planes, TiffSeries};
use crate::formats::tiff::structure::tag;
use crate::zarr::AxisName::{C, T, X, Y, Z};
use crate::zarr::{Channel, units};

/// Since 2016, this number and the settings follow the TIFF header.
const MAGIC: u32 = 0x0703_0301;
const HEADER_OFFSET: u64 = 16;

pub(super) fn recognizes(context: &DialectInput) -> bool {
    context.software.starts_with("SI.")
        || context.description.starts_with("state.")
        || context.description.contains("scanimage.SI")
}

/// Settings such as `SI.hChannels.channelSave = [1;2]`, by their names after the version's prefix.
struct ScanSettings<'a>(HashMap<&'a str, &'a str>);

impl<'a> ScanSettings<'a> {
    fn parse(text: &'a str) -> Self {
        let entry = |line: &'a str| {
            let (key, value) = line.split_once('=')?;
            Some((key.trim().trim_start_matches("scanimage.").split_once('.')?.1, value.trim()))
        };
        Self(text.split(['\r', '\n']).filter_map(entry).collect())
    }

    /// Returns the finite numbers of the first of `keys` that is set. Versions differ in their names.
    fn numbers(&self, keys: &[&str]) -> Vec<f64> {
        let value = keys.iter().find_map(|key| self.0.get(key)).copied().unwrap_or_default();
        let parse = |word: &str| match word {
            "true" => Some(1.0),
            "false" => Some(0.0),
            _ => word.parse().ok().filter(|number: &f64| number.is_finite()),
        };
        value.split(['[', ']', ';', ',', ' ']).filter_map(parse).collect()
    }

    fn number(&self, keys: &[&str]) -> Option<f64> {
        self.numbers(keys).first().copied()
    }

    fn count(&self, keys: &[&str]) -> Option<usize> {
        self.number(keys).filter(|&count| count >= 1.0).map(|count| count as usize)
    }
}

pub(super) fn select(context: &DialectInput) -> Result<Vec<TiffSeries>, DialectError> {
    let (text, regions) = settings_text(context)?;
    let (settings, pages) = (ScanSettings::parse(&text), context.pages);
    let saved = settings.numbers(&["hChannels.channelSave", "channelsSave"]);
    let channels = settings.count(&["acq.numberOfChannelsSave"]).unwrap_or(saved.len().max(1));
    if !pages.len().is_multiple_of(channels) {
        mismatch!("it describes {channels} channels, but the file has {} pages", pages.len());
    }
    one_page_each(pages, pages.len())?;
    let frames = pages.len() / channels;

    let is_stack = settings.number(&["hStackManager.enable"]) != Some(0.0);
    let slice_keys =
        ["hStackManager.actualNumSlices", "hStackManager.numSlices", "stackNumSlices", "acq.numberOfZSlices"];
    let slices = settings.count(&slice_keys).filter(|_| is_stack).unwrap_or(1);
    let averaged = settings
        .count(&["hScan2D.logAverageFactor", "acqNumAveragedFrames", "acq.numAvgFramesSave"])
        .unwrap_or(1);
    let is_fast = settings.number(&["hFastZ.enable", "fastZEnable"]) == Some(1.0);
    let per_slice =
        settings.count(&["hStackManager.framesPerSlice", "acqNumFrames", "acq.numberOfFrames"]).unwrap_or(1);
    let is_all_averaged = settings.number(&["acq.averaging"]) == Some(1.0)
        || is_fast && !settings.0.contains_key("hStackManager.enable");
    let per_slice = if slices == 1 || is_all_averaged { 1 } else { (per_slice / averaged).max(1) };
    // A fast scan saves frames while its objective flies back to the first slice, which show no plane.
    let useful = volume(&[slices, per_slice]);
    let with_flyback =
        settings.count(&["hStackManager.numFramesPerVolumeWithFlyback", "hFastZ.numFramesPerVolume"]);
    let per_volume = with_flyback.filter(|_| is_fast && slices > 1 && averaged == 1).unwrap_or(0).max(useful);

    let first_frame = context
        .description
        .lines()
        .find_map(|line| line.strip_prefix("frameNumbers = ")?.trim().parse::<usize>().ok());
    if averaged == 1 && !first_frame.unwrap_or(1).saturating_sub(1).is_multiple_of(per_volume) {
        mismatch!("it begins in the middle of a volume, as later files of a split recording may");
    }
    let volumes = frames.div_ceil(per_volume);
    let slices = if volumes == 1 { slices.min(frames.div_ceil(per_slice)) } else { slices };
    let dimensions = Dimensions(match volumes {
        1 => vec![(Z.into(), slices), (T.into(), per_slice), (C.into(), channels)],
        _ => vec![
            (T.into(), volumes),
            (Z.into(), slices),
            (Dimension::series("frame"), per_slice),
            (C.into(), channels),
        ],
    });
    if dimensions.volume() > MAX_PLANES {
        mismatch!("it describes {} planes", dimensions.volume());
    }
    let shown = pages.iter().enumerate().filter(|(number, _)| number / channels % per_volume < useful);
    let planes = Planes::from_pages(&Vec::from_iter(shown.map(|(_, page)| *page)));
    let mut all = split_series(pages[0], &dimensions, PAGE_AXES, &planes, None)?;

    let own = [
        MetadataFile::text("scanimage.txt", format!("{text}\n{regions}")),
        own_metadata::of_each_page(context),
    ];
    let frames_per_step = averaged as f64 * if volumes == 1 { 1.0 } else { per_volume as f64 };
    for series in &mut all {
        series.note_missing_planes();
        series.set_channels(
            saved
                .iter()
                .map(|it| Channel { name: Some(format!("Channel {it}")), ..Channel::default() })
                .collect(),
        );
        calibrate(context, &settings, series)?;
        // The stage of a slow stack takes its own time between slices.
        if is_fast || slices == 1 || volumes == 1 {
            let rate = settings.number(&["scanFrameRate", "acq.frameRate"]);
            let period =
                settings.number(&["hRoiManager.scanFramePeriod"]).or(rate.map(f64::recip)).unwrap_or(0.0);
            series.acquisition.set_scale(T, units::rounded(period * frames_per_step), "s");
        }
        series.acquisition.metadata.extend(own.clone());
    }
    context.choose_series(all)
}

/// Returns the settings, and the JSON that describes the scanned regions.
fn settings_text(context: &DialectInput) -> Result<(String, String)> {
    let file = &context.file.input;
    let [magic, _, settings, regions]: [u32; 4] =
        number_at(&file.read_metadata(HEADER_OFFSET, 16, "its header")?, 0);
    if magic == MAGIC {
        let text = |offset, len: u32| {
            file.read_metadata(offset, len.into(), "its settings").map(|it| terminated_text(&it))
        };
        return Ok((
            text(HEADER_OFFSET + 16, settings)?,
            text(HEADER_OFFSET + 16 + u64::from(settings), regions)?,
        ));
    }
    let is_in_software = context.software.starts_with("SI.");
    Ok((
        if is_in_software { context.first.text(tag::SOFTWARE)? } else { context.description.clone() },
        String::new(),
    ))
}

fn calibrate(context: &DialectInput, settings: &ScanSettings, series: &mut TiffSeries) -> Result<()> {
    let step = [
        "hStackManager.actualStackZStepSize",
        "hStackManager.stackZStepSize",
        "stackZStepSize",
        "acq.zStepSize",
    ];
    series.acquisition.set_scale(
        Z,
        step.iter().find_map(|&key| settings.number(&[key])).unwrap_or(0.0),
        "um",
    );
    // Planes that the user has listed have no step, but the setting keeps its last value.
    let mut depths = settings.numbers(&["hStackManager.zs"]);
    depths.dedup();
    series.acquisition.set_depths(&depths);
    if settings.number(&["hRoiManager.mroiEnable"]) == Some(1.0) {
        series
            .acquisition
            .notices
            .push("it scans several regions, which lie one below the other in each frame".into());
    } else if let [x0, y0, x1, y1, _, _, x3, y3] = settings.numbers(&["hRoiManager.imagingFovUm"])[..] {
        let frame = series.model.frame;
        series.acquisition.set_scale(
            X,
            units::rounded(libm::hypot(x1 - x0, y1 - y0) / frame.width as f64),
            "um",
        );
        series.acquisition.set_scale(
            Y,
            units::rounded(libm::hypot(x3 - x0, y3 - y0) / frame.height as f64),
            "um",
        );
    } else {
        resolution::apply_tags(&context.first, series)?;
    }
    for (name, position) in
        [X, Y, Z].into_iter().zip(settings.numbers(&["hMotors.samplePosition", "hMotors.motorPosition"]))
    {
        series.acquisition.set_position(name, position, "um");
    }
    Ok(())
}

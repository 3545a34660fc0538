//! Sorts the records of a measurement into time points, channels and planes.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::records::{ImageRecord, Records};
use super::setup::{Camera, Setup};
use super::timing::Timing;
use crate::base::{DType, Error, ErrorKind, Result};
use crate::formats::measurement::{Measurement, PlaneFile, StageOrigin, add_channel, scaled_axis};
use crate::storage::Location;
use crate::zarr::AxisName::{T, X, Y, Z};
use crate::zarr::Channel;

/// A channel's number, and how many times it was acquired before at the same site and time.
type ChannelKey = (u16, usize);

/// A record with its channel and its index on the time axis.
struct Placed {
    record: ImageRecord,
    channel: ChannelKey,
    time: usize,
}

/// Sets `spacing_mismatch` if the z spacing varies.
pub(super) fn measurement(
    list: &Location,
    folder: Location,
    setup: Setup,
    mut records: Records,
    spacing_mismatch: &mut Option<String>,
) -> Result<Measurement> {
    let camera = shared_camera(&setup, &records.images)?;
    records.find_sites([0, 1].map(|side| camera.shape[side] as f64 * camera.pixel[side] / 2.0));
    let timing = Timing::new(&records);
    let placed = sort_into_stacks(records.images, &timing);
    let (keys, channels) = channels(&placed, &setup);
    let file = |Placed { record, channel, time }| PlaneFile {
        index: [time, keys.partition_point(|key| *key < channel), usize::from(record.plane) - 1],
        well: record.well,
        field: record.field,
        stage: record.stage,
        file: record.file,
    };
    Ok(Measurement {
        list: list.clone(),
        folder,
        name: setup.name,
        identity: setup.identity,
        size: setup.size,
        field_shape: camera.shape,
        dtype: if camera.bits <= 8 { DType::UInt8 } else { DType::UInt16 },
        plane_axes: [(Y, 0), (X, 1)]
            .map(|(name, side)| scaled_axis(name, Some(camera.pixel[side]), "micrometer")),
        z: scaled_axis(Z, Some(plane_spacing(list, &placed, spacing_mismatch)), "micrometer"),
        time: timing.length().map(|length| (scaled_axis(T, timing.interval, "second"), length)),
        channels,
        origin: StageOrigin::Well(records.failures.iter().filter_map(|failure| failure.stage).collect()),
        files: placed.into_iter().map(file).collect(),
        other_files: vec![list.clone(), setup.detail],
        notices: Vec::new(),
    })
}

/// Returns the camera geometry that all acquired channels must share, with their highest bit depth.
fn shared_camera(setup: &Setup, records: &[ImageRecord]) -> Result<Camera> {
    let mut found: Option<(u16, Camera)> = None;
    for channel in BTreeSet::from_iter(records.iter().map(|record| record.channel)) {
        let unknown = || {
            let problem = format!(
                "it lacks the channel {channel}, though that channel has images. \
                 Copy the file that belongs to this measurement"
            );
            Error::format(&setup.detail, problem)
        };
        let camera = setup.cameras.get(&channel).ok_or_else(unknown)?.clone();
        let camera = camera.map_err(|message| Error::new(ErrorKind::Format, message))?;
        let (first, shared) = found.get_or_insert((channel, camera));
        if (camera.shape, camera.pixel) != (shared.shape, shared.pixel) {
            let problem = format!(
                "the channel {channel} has {:?} pixels of {:?} µm, but {first} has {:?} of {:?}, so they \
                 can't be one image. For each channel, convert a copy of the .mlf with only its records",
                camera.shape, camera.pixel, shared.shape, shared.pixel
            );
            return Err(Error::format(&setup.detail, problem));
        }
        shared.bits = shared.bits.max(camera.bits);
    }
    Ok(found.expect("there is a record").1)
}

/// Sorts the records into z stacks. A channel that two actions acquire becomes two channels.
fn sort_into_stacks(mut records: Vec<ImageRecord>, timing: &Timing) -> Vec<Placed> {
    let spot = |record: &ImageRecord| {
        (record.well, record.channel, record.site, timing.index(record.well, record.time_point))
    };
    records.sort_by_cached_key(|record| (spot(record), record.step, record.plane));
    let mut steps = HashMap::<_, BTreeSet<_>>::new();
    for same_spot in
        records.chunk_by(|a, b| spot(a) == spot(b)).filter(|all| all[0].step != all[all.len() - 1].step)
    {
        steps
            .entry((same_spot[0].well, same_spot[0].channel))
            .or_default()
            .extend(same_spot.iter().map(|record| record.step));
    }
    let placed = |record: ImageRecord| {
        let earlier =
            steps.get(&(record.well, record.channel)).map_or(0, |steps| steps.range(..record.step).count());
        Placed { channel: (record.channel, earlier), time: spot(&record).3, record }
    };
    records.into_iter().map(placed).collect()
}

/// Returns the channels that were acquired anywhere on the plate, each with a unique name.
fn channels(placed: &[Placed], setup: &Setup) -> (Vec<ChannelKey>, Vec<Channel>) {
    let mut actions = BTreeMap::new();
    for Placed { record, channel, .. } in placed {
        actions
            .entry(*channel)
            .and_modify(|action| *action = record.step.1.min(*action))
            .or_insert(record.step.1);
    }
    let mut channels = Vec::<Channel>::new();
    for (&(number, _), action) in &actions {
        let channel = setup.channels.get(&number).cloned().unwrap_or_default();
        add_channel(&mut channels, channel, format!("C{number:02}"), format!("A{action:02}_C{number:02}"));
    }
    (actions.into_keys().collect(), channels)
}

/// Returns the z spacing in micrometres. Positions have only one decimal, so the deepest stack decides.
fn plane_spacing(list: &Location, placed: &[Placed], spacing_mismatch: &mut Option<String>) -> f64 {
    let stack = |image: &Placed| (image.record.well, image.channel, image.record.site, image.time);
    let spacing = |stack: &[Placed]| {
        let (first, last) = (&stack[0].record, &stack[stack.len() - 1].record);
        let steps = f64::from(last.plane.checked_sub(first.plane).filter(|&steps| steps > 0)?);
        Some((steps, ((last.depth? - first.depth?).abs() / steps * 1e4).round() / 1e4))
            .filter(|found| found.1 > 0.0)
    };
    let spacings = placed.chunk_by(|a, b| stack(a) == stack(b)).filter_map(spacing);
    let Some((_, usual)) = spacings.clone().max_by(|a, b| a.0.total_cmp(&b.0)) else { return 1.0 };
    if let Some((_, other)) = spacings.into_iter().find(|(steps, other)| (other - usual).abs() * steps > 0.25)
    {
        *spacing_mismatch =
            Some(format!("{list}: some stacks have planes {other} µm apart, and others {usual} µm"));
    }
    usual
}

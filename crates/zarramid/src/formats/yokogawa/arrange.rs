//! Works out the canvas that all wells of a plate share, and the position of each file on it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::records::{ImageRecord, Records};
use super::setup::{Camera, Setup};
use super::timing::Timing;
use crate::base::{DType, Dims, Error, ErrorKind, Region, Result, volume};
use crate::formats::tiles::{Field, Fields, TileFile, WellCanvas, WellFiles, plane_number};
use crate::storage::Location;
use crate::zarr::{Axis, AxisName, Channel, Description, Well};

/// Stage positions of one field count as equal if they are closer than this, in micrometres.
const JITTER: f64 = 0.5;

/// A channel's number, and how many times it was acquired before at the same site and time.
type ChannelKey = (u16, usize);

/// A record with its channel and its index on the time axis.
struct Placed {
    record: ImageRecord,
    channel: ChannelKey,
    time: usize,
}

/// Returns the row, column and files of each well. Sets `spacing_mismatch` if the z spacing varies.
pub(super) fn wells(
    list: &Location,
    folder: &Location,
    setup: &Setup,
    mut records: Records,
    spacing_mismatch: &mut Option<String>,
) -> Result<Vec<([u16; 2], WellFiles)>> {
    let camera = shared_camera(setup, &records.images)?;
    records.find_sites([0, 1].map(|side| camera.shape[side] as f64 * camera.pixel[side] / 2.0));
    let timing = Timing::new(&records);
    let stages = records
        .images
        .iter()
        .map(|record| record.stage)
        .chain(records.failures.iter().filter_map(|failure| failure.stage));
    let bound = |pick: fn(f64, f64) -> f64| {
        stages.clone().reduce(|a, b| [pick(a[0], b[0]), pick(a[1], b[1])]).unwrap_or_default()
    };
    let (origin, furthest) = (bound(f64::min), bound(f64::max));
    let corner = |stage: [f64; 2]| {
        [0, 1].map(|side| ((stage[side] - origin[side]) / camera.pixel[side]).round() as usize)
    };

    let placed = sort_into_stacks(records.images, &timing);
    let (keys, channels) = channels(&placed, setup);
    let planes = placed.iter().map(|image| image.record.plane.into()).max().unwrap_or(1);
    let axis = |name, scale, unit: &str| Axis { name, scale, translation: 0.0, unit: Some(unit.into()) };
    let time = timing.interval.map_or(AxisName::T.into(), |seconds| axis(AxisName::T, seconds, "second"));
    let mut axes = Vec::from_iter(timing.length().map(|length| (time, length)));
    axes.push((AxisName::C.into(), keys.len()));
    axes.push((axis(AxisName::Z, plane_spacing(list, &placed, spacing_mismatch), "micrometer"), planes));
    for (side, name) in [AxisName::Y, AxisName::X].into_iter().enumerate() {
        axes.push((
            axis(name, camera.pixel[side], "micrometer"),
            corner(furthest)[side] + camera.shape[side],
        ));
    }
    let (axes, shape): (Vec<_>, Dims) = axes.into_iter().unzip();
    if volume(&shape) > isize::MAX as usize / 8 {
        return Err(Error::format(
            list,
            format_args!("its records span an image of shape {shape:?}. Correct them"),
        ));
    }
    let canvas = Arc::new(WellCanvas {
        folder: folder.clone(),
        measurement: setup.identity.clone(),
        shape,
        dtype: if camera.bits <= 8 { DType::UInt8 } else { DType::UInt16 },
        description: Description { axes, channels, ..Description::default() },
    });

    let (mut wells, mut rest) = (Vec::new(), placed.into_iter().peekable());
    while let Some(well) = rest.peek().map(|image| image.record.well) {
        let images = Vec::from_iter(std::iter::from_fn(|| rest.next_if(|image| image.record.well == well)));
        let name = Well::at(well[0].into(), well[1].into());
        let area = |stage| Region::new(&corner(stage), &camera.shape);
        let files = well_files(canvas.clone(), &name, images, &keys, area);
        wells.push((well, files.map_err(|problem| Error::format(list, problem))?));
    }
    Ok(wells)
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
        let mut channel = setup.channels.get(&number).cloned().unwrap_or_default();
        let unique = |wanted: String, name_of: fn(&Channel) -> Option<&str>| {
            let mut names =
                (1..).map(|count| if count == 1 { wanted.clone() } else { format!("{wanted}_{count}") });
            names.find(|name| channels.iter().all(|other| name_of(other) != Some(name)))
        };
        channel.name =
            unique(channel.name.take().unwrap_or(format!("C{number:02}")), |other| other.name.as_deref());
        channel.extra.insert(
            "wavelength_id".into(),
            unique(format!("A{action:02}_C{number:02}"), Channel::wavelength_id).into(),
        );
        channels.push(channel);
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

/// Assigns a well's files to fields and planes. The error describes a problem with the `.mlf`.
fn well_files(
    canvas: Arc<WellCanvas>,
    well: &Well,
    mut images: Vec<Placed>,
    keys: &[ChannelKey],
    area: impl Fn([f64; 2]) -> Region,
) -> Result<WellFiles, String> {
    // Each timeline restarts its field numbers, so one number may stand for several positions.
    images.sort_by(|Placed { record: a, .. }, Placed { record: b, .. }| {
        a.field.cmp(&b.field).then(a.stage[0].total_cmp(&b.stage[0])).then(a.stage[1].total_cmp(&b.stage[1]))
    });
    let (names, leading) = (canvas.description.axis_names(), canvas.shape.len() - 2);
    let (mut spots, mut tiles) = (Vec::<(u16, [f64; 2])>::new(), Vec::new());
    for Placed { record, channel, time } in images {
        let is_near = |stage: [f64; 2]| (0..2).all(|side| (stage[side] - record.stage[side]).abs() < JITTER);
        let field = spots.iter().rposition(|&(number, stage)| number == record.field && is_near(stage));
        let field = field.unwrap_or_else(|| {
            spots.push((record.field, record.stage));
            spots.len() - 1
        });
        let index = [time, keys.partition_point(|key| *key < channel), usize::from(record.plane) - 1];
        let index = Dims::from_slice(&index[3 - leading..]);
        tiles.push(TileFile {
            plane: plane_number(&names, &canvas.shape, &index),
            field,
            index,
            file: record.file,
        });
    }
    tiles.sort_by(|a, b| (a.field, a.plane, &a.file).cmp(&(b.field, b.plane, &b.file)));
    tiles.dedup_by(|a, b| (a.field, a.plane, &a.file) == (b.field, b.plane, &b.file));
    if let Some([a, b]) =
        tiles.windows(2).find(|pair| (pair[0].field, pair[0].plane) == (pair[1].field, pair[1].plane))
    {
        return Err(format!(
            "{:?} and {:?} are both the same plane of one field in {well}. Remove one of their records",
            a.file, b.file
        ));
    }

    let (planes, mut fields) = (volume(&canvas.shape[..leading]), Vec::new());
    for (planes_of_field, (at, &(number, stage))) in
        tiles.chunk_by(|a, b| a.field == b.field).zip(spots.iter().enumerate())
    {
        let acquired = planes_of_field.iter().map(|tile| tile.plane);
        let starts = [0].into_iter().chain(acquired.clone().map(|plane| plane + 1));
        let gaps = starts.zip(acquired.chain([planes])).map(|(start, end)| start..end);
        let name = match spots[..at].iter().filter(|spot| spot.0 == number).count() {
            0 => format!("FOV_{number}"),
            earlier => format!("FOV_{number}_{}", earlier + 1),
        };
        fields.push(Field { name, area: area(stage), absent: gaps.filter(|gap| !gap.is_empty()).collect() });
    }
    let name = format!("{}{}", well.row(), well.column());
    let stages = spots.into_iter().map(|(_, stage)| stage).collect();
    Ok(WellFiles { canvas, name, fields: Fields(fields), stages, tiles: tiles.into() })
}

//! Chooses the fields of view from which flat fields are estimated.

use std::fmt::Display;
use std::sync::Arc;

use crate::base::{Monitor, ProgressRange, Region, Result, default_threads, refuse, with_workers};
use crate::formats::{
    Blend, Dataset, Field, FieldLayout, Fields, PlateOrigin, PlateSource, Series, SeriesChoice, SharedSource,
    Source, WellContent, open_for_fusing, plane_number,
};
use crate::kernels::FlatFieldModel;
use crate::ops::{FieldPlane, Illumination, PendingEstimate, name_axes, with_all_axes};
use crate::pyramid::{Options, describe_source};
use crate::storage::{Address, Location};
use crate::zarr::{AxisName, BLEND, Description, NewRoi};

/// The most fields that are read of each channel.
const MAX_FIELDS: usize = 64;
const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;

/// Estimates the flat fields that `request`, from [`Illumination::estimated`], asks for.
///
/// The fields of view are those of the plates, tile scans and images at `paths`, and of `sources`.
pub fn estimate_flatfield(
    paths: &[Address],
    sources: &[Arc<dyn Source>],
    request: &Illumination,
    monitor: &mut dyn Monitor,
) -> Result<Illumination> {
    let Some(pending) = &request.pending else { return Ok(request.clone()) };
    let (paths, mut sample) =
        (paths.iter().map(Location::new).collect::<Result<Vec<_>>>()?, FieldSample::default());
    for number in spread(paths.len()).into_iter().take(MAX_FIELDS) {
        sample.add(open_for_fusing(&paths[number..=number], SeriesChoice::All, false)?.1)?;
    }
    sample.add(Dataset::images(sources.iter().cloned()))?;
    let estimate = sample.estimate(pending, &Options::default(), monitor);
    if let [path] = &paths[..] { estimate.map_err(|error| error.in_image(path)) } else { estimate }
}

impl Illumination {
    /// Returns the correction with its flat fields estimated, if they have to be, for writing `plate` with `options`.
    pub fn for_plate(
        self,
        plate: PlateSource<'static>,
        options: &Options,
        monitor: &mut dyn Monitor,
    ) -> Result<Self> {
        let origin = plate.origin.clone();
        self.resolved(origin, || FieldSample::of(Dataset::Plate(plate.into())), options, monitor)
    }
    /// Returns the correction with its flat fields estimated from what `open` gives, if they have to be.
    pub(super) fn resolved(
        self,
        origin: impl Display,
        open: impl FnOnce() -> Result<FieldSample>,
        options: &Options,
        monitor: &mut dyn Monitor,
    ) -> Result<Self> {
        let Some(pending) = &self.pending else { return Ok(self) };
        open()?
            .estimate(pending, options, &mut ProgressRange(monitor, 0..0))
            .map_err(|error| error.in_image(origin))
    }
}

/// Returns the numbers below `count` in an order of which every beginning is spread evenly, and follows no grid.
fn spread(count: usize) -> Vec<usize> {
    let mut numbers = Vec::from_iter(0..count);
    numbers.sort_by(|a, b| (*a as f64 * GOLDEN_RATIO).fract().total_cmp(&(*b as f64 * GOLDEN_RATIO).fract()));
    numbers
}

/// The images that an estimate can draw on.
#[derive(Default)]
pub(super) struct FieldSample {
    series: Vec<Series<'static>>,
    /// The images of plates, which are opened only as they are needed.
    wells: Vec<WellContent<'static>>,
    /// Whether an estimate that some of the images are corrected with is used again.
    continues_correction: bool,
}

/// What is known of one channel.
struct ChannelFields {
    name: String,
    planes: Vec<FieldPlane>,
    /// The estimate with which some of the images are corrected already.
    recorded: Option<FlatFieldModel>,
}

impl FieldSample {
    pub fn of(dataset: Dataset) -> Result<Self> {
        let mut sample = Self { continues_correction: true, ..Self::default() };
        sample.add(dataset).map(|()| sample)
    }

    fn add_plate(&mut self, mut plate: PlateSource<'static>) -> Result<()> {
        // Separate fields show the pixels that their neighbours would cover.
        if plate.kind == PlateOrigin::Microscope && plate.wells.iter().all(|well| well.images.len() == 1) {
            plate = plate.with_fields(FieldLayout::Separate)?;
        }
        self.wells.extend(plate.wells.into_iter().flat_map(|well| well.images).map(|(_, content)| content));
        Ok(())
    }

    fn add(&mut self, dataset: Dataset) -> Result<()> {
        match dataset {
            Dataset::Plate(plate) => self.add_plate(*plate)?,
            images => self.series.extend(images.into_series()),
        }
        Ok(())
    }

    fn estimate(
        &self,
        request: &PendingEstimate,
        options: &Options,
        monitor: &mut dyn Monitor,
    ) -> Result<Illumination> {
        let named = |name: &String| ChannelFields { name: name.clone(), planes: Vec::new(), recorded: None };
        let (mut channels, mut labels) =
            (Vec::from_iter(request.channels.iter().flatten().map(named)), Vec::new());
        let count = self.series.len() + self.wells.len();
        for (rank, number) in spread(count).into_iter().enumerate() {
            let series = match self.wells.get(number) {
                None => self.series[number - self.wells.len()].clone(),
                // Any stored image may be the one that an interrupted correction has finished.
                Some(well)
                    if rank < MAX_FIELDS
                        || self.continues_correction && matches!(well, WellContent::Path(_)) =>
                {
                    well.open(None)?
                }
                Some(_) => continue,
            };
            monitor.listen()?;
            let (description, shape) =
                (describe_source(series.source.info(), options)?, &series.source.info().shape);
            let own = description.channel_labels(shape);
            if let Some(at) = (0..own.len()).find(|&at| own[..at].contains(&own[at])) {
                refuse!("two of its channels are named {:?}. Give each its own name", own[at]);
            }
            for label in own.iter().filter(|label| !labels.contains(*label)).collect::<Vec<_>>() {
                labels.push(label.clone());
                channels.extend(request.channels.is_none().then(|| named(label)));
            }
            for channel in &mut channels {
                let Ok(index) = description.find_channel(&channel.name, shape) else { continue };
                match request.recorded(&series.history(), index, &channel.name) {
                    Some(_) if !self.continues_correction => {}
                    Some(recorded) => channel.recorded = channel.recorded.take().or(recorded),
                    None if channel.planes.len() < MAX_FIELDS => {
                        let wanted = MAX_FIELDS.div_ceil(count).min(MAX_FIELDS - channel.planes.len());
                        channel.planes.extend(field_planes(&series, &description, index, (wanted, rank))?);
                    }
                    None => {}
                }
            }
        }
        if channels.is_empty() {
            refuse!("there is no image to estimate a flat field from. Give a plate or a tile scan");
        }
        for ChannelFields { name, planes, .. } in channels.iter().filter(|it| it.recorded.is_none()) {
            if planes.is_empty() && !labels.contains(name) {
                refuse!("there is no channel {name:?}, only {labels:?}. Name one of those");
            }
            request.check(name, planes)?;
        }

        let planes = channels.iter().filter(|it| it.recorded.is_none()).flat_map(|it| &it.planes);
        let total =
            planes.map(|it| (it.place.volume() * it.source.info().dtype.size()) as u64).sum::<u64>().max(1);
        let threads = options.limits.threads.unwrap_or_else(default_threads).clamp(1, MAX_FIELDS / 8);
        let models = with_workers(threads, total, monitor, |workers| {
            let model = |it: &ChannelFields| {
                it.recorded.clone().map_or_else(|| request.fit(&it.name, &it.planes, workers), Ok)
            };
            channels.iter().map(|channel| Ok((channel.name.clone(), model(channel)?))).collect()
        })?;
        monitor.progress(total, total)?;
        Illumination::from_models(request, models)
    }
}

/// Returns a middle plane of `channel` for up to `wanted` fields of `series`. Each `rank` begins with another field.
fn field_planes(
    series: &Series<'static>,
    description: &Description,
    channel: usize,
    (wanted, rank): (usize, usize),
) -> Result<Vec<FieldPlane>> {
    let (info, history) = (series.source.info(), series.history());
    if description.label.is_some()
        || [AxisName::Y, AxisName::X].iter().any(|&it| description.position(it).is_none())
    {
        refuse!(
            info.origin,
            "only an image with the axes y and x has an illumination, and labels have none. Give the image itself"
        );
    }
    let chosen = |count: usize| spread(count).into_iter().cycle().skip(rank * wanted).take(wanted.min(count));
    let middle = |shape: &[usize]| [shape[0] / 2, channel, shape[2] / 2];
    let whole = |source: SharedSource<'static>| {
        let source = with_all_axes(source);
        let place = Region::whole(&source.info().shape[3..]).in_plane(&middle(&source.info().shape));
        FieldPlane { visible: vec![place.clone()], place, source }
    };
    if series.fused.is_some() || series.mosaic.is_some() {
        let tiles =
            series.fused.as_ref().map_or_else(|| series.tiles(), |fused| Ok(fused.sources().to_vec()))?;
        return Ok(chosen(tiles.len()).map(|number| whole(tiles[number].clone())).collect());
    }
    if history.get(BLEND).is_some_and(|blend| *blend != Blend::None.to_string()) {
        refuse!(
            info.origin,
            "its tiles are blended, and no longer show their illumination. Give the tiles themselves"
        );
    }
    let source = name_axes(series.source.clone(), &description.axis_names())?;
    let stored = series.stored.as_ref().map(|stored| Fields::stored(stored, &history)).transpose()?.flatten();
    let tile = |roi: &NewRoi| {
        let area = roi.area.as_ref()?;
        Some(Field {
            name: roi.name.clone(),
            area: area.ranges().skip(area.shape.len().checked_sub(2)?).collect(),
            absent: Vec::new(),
        })
    };
    let tiles =
        info.tiles.as_ref().and_then(|tiles| tiles.iter().map(tile).collect::<Option<_>>()).map(Fields);
    let Some(fields) = series.fields.clone().or(stored).or(tiles) else { return Ok(vec![whole(source)]) };
    let source = with_all_axes(source);
    let (shape, index) = (&source.info().shape, middle(&source.info().shape));
    let plane = plane_number(&AxisName::ALL, shape, &index);
    let present = Vec::from_iter((0..fields.0.len()).filter(|&number| fields.0[number].has_plane(plane)));
    let field_plane = |number: usize| {
        let area = &fields.0[number].area;
        let later = fields.touching(plane, area).into_iter().filter(|(other, _)| *other > number);
        let visible = area.intersect(&Region::whole(&shape[3..])).without_all(later.map(|(_, place)| place));
        FieldPlane {
            source: source.clone(),
            place: area.in_plane(&index),
            visible: visible.iter().map(|it| it.in_plane(&index)).collect(),
        }
    };
    Ok(chosen(present.len()).map(|at| field_plane(present[at])).collect())
}

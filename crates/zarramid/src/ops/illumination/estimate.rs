//! Estimates each channel's flat field from a sample of fields of view.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::Value;
use twox_hash::XxHash3_64;

use super::background::{Dark, Darks};
use super::calibration::MAX_PIXELS;
use crate::base::{Buffer, Error, Region, Result, Workers, refuse, to_floats, volume};
use crate::formats::{SharedSource, read_checked};
use crate::kernels::FlatFieldModel;
use crate::zarr::{Attributes, CORRECTED};

/// The key under which the record of a correction has its estimate.
pub(super) const ESTIMATE: &str = "estimate";
/// With fewer fields, the objects in them would show in the estimate.
const MIN_FIELDS: usize = 9;
/// A bin is at least this many pixels wide, and a field has at most so many along each side.
const MIN_BIN_WIDTH: usize = 4;
const MAX_BINS: usize = 256;

/// A request for flat fields that are yet to be estimated.
#[derive(Clone)]
pub(crate) struct PendingEstimate {
    /// Default: all.
    pub channels: Option<Vec<String>>,
    pub(super) darks: Darks,
}

/// One plane of one field of view.
pub(crate) struct FieldPlane {
    /// It has the axes t, c, z, y and x.
    pub source: SharedSource<'static>,
    /// The whole field, which may reach beyond the source.
    pub place: Region,
    /// The parts of it that no other field covers.
    pub visible: Vec<Region>,
}

impl PendingEstimate {
    /// Returns `None` unless `history` says that the channel with this `index` and `name` is corrected. Then gives
    /// the estimate that it was corrected with, if there is one for the same background.
    pub fn recorded(&self, history: &Attributes, index: usize, name: &str) -> Option<Option<FlatFieldModel>> {
        let entry = history
            .get(CORRECTED)
            .and_then(Value::as_array)?
            .iter()
            .find(|entry| entry["channel"] == index)?;
        let is_usable = |model: &FlatFieldModel| {
            model.is_valid()
                && volume(&model.shape) <= MAX_PIXELS
                && entry["background"] == self.darks.of(name).to_json()
        };
        Some(FlatFieldModel::deserialize(&entry[ESTIMATE]).ok().filter(is_usable))
    }
    pub(super) fn new(channels: Option<Vec<String>>, darks: Darks) -> Result<Self> {
        let names = channels.as_deref().unwrap_or_default();
        if channels.is_some() && names.is_empty() {
            refuse!("the list of channels is empty. Name one, or leave it out");
        }
        if let Some(name) = (0..names.len()).find(|&at| names[..at].contains(&names[at])).map(|at| &names[at])
        {
            refuse!("the channel {name:?} is named twice. Name it once");
        }
        Ok(Self { channels, darks })
    }

    /// Fails unless `planes` are enough for an estimate of `channel`. Returns their shape.
    pub fn check(&self, channel: &str, planes: &[FieldPlane]) -> Result<[usize; 2]> {
        if planes.len() < MIN_FIELDS {
            refuse!(
                "the channel {channel:?} has {} fields of view that aren't corrected yet, and an estimate of its flat field \
                 needs {MIN_FIELDS}. Give a whole plate or tile scan, or a flat field that was measured",
                planes.len()
            );
        }
        let shape_of = |plane: &FieldPlane| [plane.place.shape[3], plane.place.shape[4]];
        let shape = shape_of(&planes[0]);
        if let Some(other) = planes.iter().map(shape_of).find(|other| *other != shape) {
            refuse!(
                "its fields have the shapes {shape:?} and {other:?}, so no one flat field fits them. Take each size on its own"
            );
        }
        if volume(&shape) > MAX_PIXELS {
            refuse!(
                "its fields have the shape {shape:?}, which no camera's sensor has. Give the tiles before they are stitched"
            );
        }
        if let Dark::Image(dark) = self.darks.of(channel) {
            dark.check_fits(&shape, || "a field".into())?;
        }
        Ok(shape)
    }

    /// Reads `planes` of `channel`, and fits a flat field to them.
    pub fn fit(&self, channel: &str, planes: &[FieldPlane], workers: &Workers) -> Result<FlatFieldModel> {
        let (shape, dark) = (self.check(channel, planes)?, self.darks.of(channel));
        let bins = shape.map(|length| (length / MIN_BIN_WIDTH).clamp(1, MAX_BINS));
        let mut fields =
            workers.map_in_order(planes.len(), |number| planes[number].binned(bins, &dark, workers))?;
        // Copies of a field would agree with each other whatever they show.
        let mut seen = HashSet::new();
        fields.retain(|field| seen.insert(XxHash3_64::oneshot(bytemuck::cast_slice(field))));
        let model = (fields.len() >= MIN_FIELDS).then(|| FlatFieldModel::fit(shape, bins, &fields));
        model.flatten().ok_or_else(|| {
            Error::invalid(format!(
                "the fields of the channel {channel:?} don't show the illumination: they are too dark, saturated, copies, or \
                 too unlike each other. Check the \
                 background, leave the channel out, or give it a flat field that was measured"
            ))
        })
    }
}

impl FieldPlane {
    /// Returns the mean above `dark` of each of so many `bins`, or NaN where nothing is visible or all is saturated.
    fn binned(&self, bins: [usize; 2], dark: &Dark, workers: &Workers) -> Result<Vec<f32>> {
        let (info, mut reader, mut copy) = (self.source.info(), self.source.reader(), Buffer::default());
        // For each bin: the sum, the count and the lowest value.
        let mut sums = vec![(0.0, 0_u32, f64::INFINITY); volume(&bins)];
        let mut highest = f64::MIN;
        let bin = |axis: usize, at: usize| at * bins[axis] / self.place.shape[3 + axis];
        let columns = Vec::from_iter((0..self.place.shape[4]).map(|x| bin(1, x)));
        // One read of the hull decodes each chunk once, however many parts are visible.
        let Some(hull) = self.visible.iter().cloned().reduce(|a, b| a.hull(&b)) else {
            return Ok(vec![f32::NAN; sums.len()]);
        };
        read_checked(&mut *reader, info, &hull, &mut |piece, pixels| {
            for part in piece.clip(&self.visible) {
                pixels.part(&part.relative_to(piece)).copied_to(&mut copy);
                let (own, width) = (part.relative_to(&self.place), part.shape[4]);
                let (mut values, mut darks) = (vec![0.0; width], vec![0.0; width]);
                for (y, row) in own.range(3).zip(copy.chunks(width * info.dtype.size())) {
                    to_floats(info.dtype, row, &mut values);
                    dark.values_at([y, own.start[4]], &mut darks);
                    let sums = &mut sums[bin(0, y) * bins[1]..];
                    for ((value, dark), &column) in values.iter().zip(&darks).zip(&columns[own.start[4]..]) {
                        if value.is_finite() {
                            let (sum, count, lowest) = sums[column];
                            (sums[column], highest) =
                                ((sum + value - dark, count + 1, lowest.min(*value)), highest.max(*value));
                        }
                    }
                }
            }
            workers.check()
        })?;
        workers.advance(self.place.volume() * info.dtype.size());
        let mean = |(sum, count, lowest)| if lowest < highest { sum / f64::from(count) } else { f64::NAN };
        Ok(sums.into_iter().map(|bin| mean(bin) as f32).collect())
    }
}

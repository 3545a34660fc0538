//! One plane of an image, at the size of a picture.

use std::ops::Range;

use crate::base::{Buffer, Monitor, Result, Slice, check_address_space, to_floats};
use crate::formats::Source;
use crate::workflows::open::{Array, Image};
use crate::zarr::{Axis, AxisName, units};

/// The most pixels per axis that are averaged into one. Larger levels are read with a step.
const MAX_AVERAGED: usize = 4;

/// How an image maps onto a picture: the axes that run down and across, and the picture's shape.
pub(super) struct Framing {
    sides: [AxisName; 2],
    /// The axes of the framed image, each with its length.
    axes: Vec<(Axis, usize)>,
    pub shape: [usize; 2],
    pub metres_per_pixel: Option<f64>,
}

/// Which plane to read, and how to shrink it.
#[derive(Clone, Copy)]
pub(super) struct PlaneChoice {
    pub channel: usize,
    /// Whether to read the middle z plane instead of the first.
    pub is_middle: bool,
    /// Whether the pixels are label ids, which must not be averaged.
    pub is_label: bool,
}

impl Framing {
    /// Fits `image` into a picture whose longer side has `size` pixels, keeping the physical aspect ratio.
    pub fn of(image: &Image, size: usize) -> Option<Self> {
        let (description, lengths) = (image.description(), &image.info().shape);
        let mut names = Vec::from_iter(description.axis_names().into_iter().filter(|name| name.is_space()));
        names.sort_unstable();
        let sides = *names.last_chunk()?;
        let [Some(down), Some(across)] = sides.map(|name| description.position(name)) else { return None };
        let metres = |axis: usize| Some(units::parse(description.axes[axis].unit.as_ref()?)?.size);
        let units = metres(down).zip(metres(across));
        let extent =
            |axis: usize, unit: f64| lengths[axis] as f64 * description.axes[axis].scale.abs() * unit;
        let extents = [
            extent(down, units.map_or(1.0, |units| units.0)),
            extent(across, units.map_or(1.0, |units| units.1)),
        ];
        let step = extents[0].max(extents[1]) / size as f64;
        let shape = extents.map(|extent| ((extent / step).round() as usize).clamp(1, size));
        let axes = description.axes.iter().cloned().zip(lengths.iter().copied()).collect();
        (!lengths.contains(&0)).then_some(Self { sides, axes, shape, metres_per_pixel: units.map(|_| step) })
    }

    /// Returns the range that `image` covers along an axis, where the framed image covers 0 to 1.
    fn span(&self, image: &Image, name: AxisName) -> Range<f64> {
        let found =
            image.description().position(name).zip(self.axes.iter().find(|(axis, _)| axis.name == name));
        let Some((number, (frame, whole))) = found else { return 0.0..1.0 };
        let (own, length) = (&image.description().axes[number], image.info().shape[number]);
        let size = |axis: &Axis| Some(units::parse(axis.unit.as_ref()?)?.size);
        let ratio = size(own).zip(size(frame)).map_or(1.0, |(own, frame)| own / frame);
        let share = |index: f64| {
            let position = (own.translation + index * own.scale) * ratio;
            ((position - frame.translation) / frame.scale + 0.5) / *whole as f64
        };
        let span = share(-0.5)..share(length as f64 - 0.5);
        // Many tools leave out the coordinates of labels that match their image pixel for pixel.
        if length == *whole || !(span.end - span.start).is_normal() || span.is_empty() {
            0.0..1.0
        } else {
            span
        }
    }

    /// Reads a plane of `image`, row by row. `image` is the framed image or one of its label images.
    pub fn read(
        &self,
        image: &Image,
        choice: PlaneChoice,
        threads: Option<usize>,
        monitor: &mut dyn Monitor,
    ) -> Result<Option<Vec<f64>>> {
        // The values, a sorted copy for their contrast window, and the picture.
        check_address_space(self.shape[0] * self.shape[1] * 4 * size_of::<f64>())?;
        let names = image.description().axis_names();
        let [Some(down), Some(across)] = self.sides.map(|name| image.description().position(name)) else {
            return Ok(None);
        };
        let spans = self.sides.map(|name| self.span(image, name));
        let [starts, lengths] = [|span: &Range<f64>| span.start, |span: &Range<f64>| span.end - span.start]
            .map(|of| [0, 1].map(|side| of(&spans[side]) * self.shape[side] as f64));
        let is_fine = |level: &&Array| {
            let (shape, channels) = (&level.info().shape, image.description().position(AxisName::C));
            let is_whole =
                !shape.contains(&0) && channels.is_none_or(|axis| shape[axis] == image.info().shape[axis]);
            is_whole && shape[down] as f64 >= lengths[0] && shape[across] as f64 >= lengths[1]
        };
        let level = image.levels().iter().rfind(is_fine).unwrap_or(&image.levels()[0]);
        let (shape, dtype) = (&level.info().shape, level.info().dtype);
        let stack = self.span(image, AxisName::Z);
        let depth = (0.5 - stack.start) / (stack.end - stack.start);
        let is_flat = image.description().position(AxisName::Z).is_none_or(|axis| shape[axis] == 1);
        if shape.contains(&0) || !is_flat && !(0.0..1.0).contains(&depth) {
            return Ok(None);
        }
        let slice =
            |(name, &length): (&AxisName, &usize)| match self.sides.iter().position(|side| side == name) {
                Some(side) => {
                    let step = length.div_ceil((lengths[side].ceil() as usize).saturating_mul(MAX_AVERAGED));
                    Slice { start: 0, step, count: length.div_ceil(step) }
                }
                None if *name == AxisName::C => (choice.channel..choice.channel + 1).into(),
                None if *name == AxisName::Z && choice.is_middle => {
                    let plane = ((depth * length as f64) as usize).min(length - 1);
                    (plane..plane + 1).into()
                }
                None => (0..1).into(),
            };
        let slices = Vec::from_iter(names.iter().zip(shape).map(slice));
        let (counts, mut pixels) = ([slices[down].count, slices[across].count], Buffer::default());
        level.read(&slices, pixels.reset(counts[0] * counts[1] * dtype.size()), threads, monitor)?;

        let strides = if down < across { [counts[1], 1] } else { [1, counts[0]] };
        let window =
            |side: usize, at: usize| {
                let [start, middle, end] = [0.0, 0.5, 1.0]
                    .map(|part| (at as f64 + part - starts[side]) * counts[side] as f64 / lengths[side]);
                let (start, end) = (start as usize, (end as usize).min(counts[side]));
                let one = middle as usize..middle as usize + 1;
                (0.0..counts[side] as f64)
                    .contains(&middle)
                    .then_some(if choice.is_label || end <= start + 1 { one } else { start..end })
            };
        let value = |at: usize| {
            let Some((rows, columns)) = window(0, at / self.shape[1]).zip(window(1, at % self.shape[1]))
            else {
                return 0.0;
            };
            let (mut count, mut sum, mut one) = (0.0, 0.0, [0.0]);
            for offset in
                rows.flat_map(|row| columns.clone().map(move |column| row * strides[0] + column * strides[1]))
            {
                to_floats(dtype, &pixels[offset * dtype.size()..][..dtype.size()], &mut one);
                if !one[0].is_nan() {
                    (count, sum) = (count + 1.0, sum + one[0]);
                }
            }
            sum / count
        };
        Ok(Some((0..self.shape[0] * self.shape[1]).map(value).collect()))
    }
}

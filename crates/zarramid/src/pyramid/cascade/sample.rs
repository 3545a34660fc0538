//! A sample of level 0, from which the contrast windows are computed.
//!
//! The sample is a lattice fixed by the shape, so the order in which pixels arrive doesn't matter.

use crate::base::{Buffer, DType, Dims, Grid, Region, TimedMutex, View, volume, with_type, zip_with};
use crate::pyramid::plan::DisplaySettings;
use crate::zarr::{ArrayLayout, Contrast, contrast};

/// The most pixels to sample in one channel, and in all channels together.
const MAX_PER_CHANNEL: usize = 1 << 17;
const MAX_TOTAL: usize = 1 << 20;

pub(crate) struct Sample {
    dtype: DType,
    channel_axis: Option<usize>,
    /// Along each axis, every `steps`th pixel is taken, starting at `offsets`.
    steps: Dims,
    offsets: Dims,
    /// The fill value, if it is left out of the sample.
    skipped: Option<f64>,
    /// The finite values of each channel, in no particular order.
    values: TimedMutex<Vec<Vec<f64>>>,
}

impl Sample {
    pub fn new(level: &ArrayLayout, display: &DisplaySettings) -> Self {
        let skipped = display.skips_fill.then(|| level.fill.value().to_f64());
        Self { skipped, ..Self::of_shape(&level.shape, level.dtype, display.channel_axis, MAX_PER_CHANNEL) }
    }

    /// Creates a sample of at most `per_channel` pixels of each channel.
    pub fn of_shape(shape: &[usize], dtype: DType, channel_axis: Option<usize>, per_channel: usize) -> Self {
        let channels = channel_axis.map_or(1, |axis| shape[axis]);
        let mut lengths = Dims::from(shape);
        channel_axis.into_iter().for_each(|axis| lengths[axis] = 1);
        let mut steps = Dims::from_elem(1, shape.len());
        loop {
            let counts = zip_with(&lengths, &steps, usize::div_ceil);
            if volume(&counts) <= (MAX_TOTAL / channels).clamp(1, per_channel) {
                break;
            }
            // Odd steps avoid aliasing with the even patterns of sensors and scanners.
            let densest = (0..counts.len()).max_by_key(|&axis| counts[axis]).expect("an image has axes");
            steps[densest] = (steps[densest] + steps[densest] / 8 + 1) | 1;
        }
        let offsets = zip_with(&lengths, &steps, |length, step| (length - 1) % step / 2);
        Self { dtype, channel_axis, steps, offsets, skipped: None, values: vec![Vec::new(); channels].into() }
    }

    /// Adds the lattice points that lie in `region` of level 0.
    #[allow(clippy::useless_conversion)]
    pub fn add(&self, region: &Region, pixels: &View) {
        let lattice = region.ranges().zip(&self.steps).zip(&self.offsets);
        let from_first: Region = lattice
            .map(|((range, &step), &first)| {
                first + range.start.saturating_sub(first).next_multiple_of(step)..range.end
            })
            .collect();
        let mut one_channel = Dims::from_elem(usize::MAX, self.steps.len());
        self.channel_axis.into_iter().for_each(|axis| one_channel[axis] = 1);
        let ends: Dims = region.ranges().map(|range| range.end).collect();

        let mut buffer = Buffer::default();
        for part in Grid::new(&ends, &one_channel).split(from_first) {
            pixels.part(&part.relative_to(region)).stepped(&self.steps).copied_to(&mut buffer);
            let values = &mut self.values.lock()[self.channel_axis.map_or(0, |axis| part.start[axis])];
            with_type!(self.dtype, T =>
                integer: {
                    values.extend(bytemuck::cast_slice::<_, T>(&buffer).iter().map(|&value| value as f64))
                },
                float: {
                    let all = bytemuck::cast_slice::<_, T>(&buffer).iter().map(|&value| f64::from(value));
                    values.extend(all.filter(|value| value.is_finite()));
                }
            );
        }
    }

    /// Adds values from another sample of the same image.
    pub fn extend(&self, channel: usize, values: &[f64]) {
        self.values.lock()[channel].extend_from_slice(values);
    }

    /// Returns the sampled values of each channel.
    pub fn into_values(self) -> Vec<Vec<f64>> {
        let mut all = self.values.into_inner();
        all.iter_mut().for_each(|values| values.retain(|&value| Some(value) != self.skipped));
        all
    }

    pub fn into_contrasts(self) -> Vec<Contrast> {
        let dtype = self.dtype;
        self.into_values().into_iter().map(|values| contrast(values, dtype)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lattice_is_bounded_and_keeps_every_channel() {
        let shape = [3, 1000, 50_000, 50_000];
        let sample = Sample::of_shape(&shape, DType::UInt8, Some(0), MAX_PER_CHANNEL);
        let counts = zip_with(&shape, &sample.steps, usize::div_ceil);
        assert_eq!(counts[0], 3);
        assert!((MAX_PER_CHANNEL / 2..=MAX_PER_CHANNEL).contains(&volume(&counts[1..])));
    }
}

//! Keeps the contrast windows up to date with the written pixels, ignoring the fill around them.
//!
//! The first pixels set a channel's window. Later pixels widen it, if enough of them lie outside it to move
//! the overall percentiles. That needs only the count of earlier pixels, so any writer can do it.

use serde_json::{Value, json};

use super::patch::Patch;
use crate::base::{DType, Region, volume};
use crate::pyramid::cascade::Sample;
use crate::zarr::{Attributes, AxisName, LiveRecord, PERCENTILES, StoredImage, contrast, percentile};

/// The approximate sample size for a write that has as many pixels as the channel's window already covers.
const SAMPLE_SIZE: u64 = 1 << 13;
/// The sample size for a channel's first pixels. They matter most, since later ones only widen the window.
const FIRST_SAMPLE_SIZE: u64 = 1 << 16;

/// For each channel, a sample of the pixels written since its window was last stored.
#[derive(Default)]
pub(super) struct ContrastWindows(Vec<ChannelSample>);

#[derive(Default, Clone)]
struct ChannelSample {
    pixels: u64,
    values: Vec<f64>,
    /// About how many of the pixels lie well outside the stored window.
    outside: f64,
    /// The stored pixel count at sampling time. A lower count later means that the image was replaced.
    earlier: u64,
}

impl ContrastWindows {
    /// Samples `patches`, and returns whether the windows should be stored now.
    pub fn observe(&mut self, image: &StoredImage, record: &LiveRecord, patches: &[Patch]) -> bool {
        let axis = image.description.position(AxisName::C);
        let channels = |patch: &Patch| axis.map_or(1, |axis| patch.slices[axis].count);
        let channel = |patch: &Patch, n| axis.map_or(0, |axis| patch.slices[axis].index(n));
        let per_channel = |patch: &Patch| (volume(patch.pixels.shape()) / channels(patch)) as u64;
        let stored = image.description.channel_count(&image.first().shape);
        // A channel that is being appended has no earlier pixels.
        let earlier = |channel: usize| {
            if channel < stored { record.sampled.get(channel).copied().flatten() } else { Some(0) }
        };

        let highest = patches.iter().map(|patch| channel(patch, channels(patch) - 1)).max().unwrap_or(0);
        self.0.resize(self.0.len().max(highest + 1), ChannelSample::default());
        let total: u64 = patches.iter().map(per_channel).fold(0, u64::saturating_add);
        for patch in patches {
            let Some(fewest) = (0..channels(patch)).filter_map(|n| earlier(channel(patch, n))).min() else {
                continue;
            };
            let share = per_channel(patch) as f64 / fewest.max(total) as f64;
            let full_size = if fewest == 0 { FIRST_SAMPLE_SIZE } else { SAMPLE_SIZE };
            let (shape, size) = (patch.pixels.shape(), (full_size as f64 * share).ceil() as usize);
            let sample = Sample::of_shape(shape, image.first().dtype, axis, size);
            sample.add(&Region::whole(shape), &patch.pixels);
            for (n, values) in sample.into_values().into_iter().enumerate() {
                if let Some(earlier) = earlier(channel(patch, n)).filter(|_| !values.is_empty()) {
                    let counts = &mut self.0[channel(patch, n)];
                    counts.pixels = counts.pixels.saturating_add(per_channel(patch));
                    let window =
                        image.description.channels.get(channel(patch, n)).and_then(|stored| stored.window);
                    counts.outside += window
                        .map_or(0.0, |window| per_channel(patch) as f64 * fraction_outside(&values, window));
                    counts.values.extend(values);
                    counts.earlier = earlier;
                }
            }
        }
        let is_due = |(channel, counts): (usize, &ChannelSample)| {
            let earlier = earlier(channel).unwrap_or(0);
            // A writer may end without a close, so a visible change is stored at once.
            let is_visible =
                counts.outside > 3.0 * PERCENTILES[0] / 100.0 * earlier.saturating_add(counts.pixels) as f64;
            is_visible || earlier == 0 && counts.pixels > 0 || counts.values.len() as u64 > 16 * SAMPLE_SIZE
        };
        self.0.iter().enumerate().any(is_due)
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|counts| counts.pixels == 0)
    }

    /// Drains the samples into the `omero` windows in `ome`, and adds their pixel counts to `record`.
    pub fn apply(&mut self, ome: &mut Attributes, record: &mut LiveRecord, dtype: DType) {
        let entries = ome.get_mut("omero").and_then(|omero| omero.get_mut("channels")?.as_array_mut());
        let windows =
            entries.into_iter().flatten().map(|entry| entry.get_mut("window").filter(|it| it.is_object()));
        for ((counts, earlier), window) in
            std::mem::take(&mut self.0).into_iter().zip(&mut record.sampled).zip(windows)
        {
            if let (Some(earlier), Some(window), 1..) = (earlier, window, counts.pixels)
                && *earlier >= counts.earlier
            {
                let before = std::mem::replace(earlier, earlier.saturating_add(counts.pixels));
                adjust(window, before, counts, dtype);
            }
        }
    }
}

/// Returns the fraction of `values` that lie outside `window` by more than a twentieth of its width.
fn fraction_outside(values: &[f64], (start, end): (f64, f64)) -> f64 {
    let near = start - (end - start) / 20.0..=end + (end - start) / 20.0;
    values.iter().filter(|value| !near.contains(value)).count() as f64 / values.len() as f64
}

/// Adjusts a `window` that covers `earlier` pixels, so that it covers the pixels of `sample` too.
fn adjust(window: &mut Value, earlier: u64, sample: ChannelSample, dtype: DType) {
    let ChannelSample { pixels, mut values, .. } = sample;
    let tail = PERCENTILES[0] * (1.0 + earlier as f64 / pixels as f64);
    let outliers =
        (tail < 100.0).then(|| (percentile(&mut values, tail), percentile(&mut values, 100.0 - tail)));
    let own = contrast(values, dtype);
    let widened = |low: &str, high: &str, by: Option<(f64, f64)>| {
        let (start, end) = window[low].as_f64().zip(window[high].as_f64()).filter(|_| earlier > 0)?;
        Some(by.map_or((start, end), |by| (start.min(by.0), end.max(by.1))))
    };
    let (start, end) = widened("start", "end", outliers).unwrap_or(own.window);
    let (min, max) = widened("min", "max", Some(own.range)).unwrap_or(own.range);
    for (key, value) in [("start", start), ("end", end), ("min", min.min(start)), ("max", max.max(end))] {
        window[key] = json!(value);
    }
}

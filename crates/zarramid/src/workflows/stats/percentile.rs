//! Exact percentiles in bounded memory, by radix selection.
//!
//! Each pixel maps to an integer key with the same order as its value. Each pass over the pixels counts the
//! next digit of the keys that share a wanted key's known prefix, which determines that digit.

use serde::{Deserialize, Serialize};

use super::scan::Scan;
use crate::base::{DType, Error, ErrorKind, Monitor, Result, refuse, with_type};
use crate::kernels::{PixelNumber, difference};

/// A digit has as many bits as `MAX_COUNTERS` allows, within these limits.
const MIN_DIGIT_BITS: u32 = 4;
const MAX_DIGIT_BITS: u32 = 16;
const MAX_COUNTERS: usize = 1 << 18;

/// What one pass of [`percentiles`] has to count.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Digits {
    /// The known leading bits of the wanted keys, in ascending order.
    prefixes: Vec<u64>,
    /// The number of bits in the digit after the prefix.
    width: u32,
    /// The number of bits after that digit.
    below: u32,
}

impl Digits {
    fn after(mut prefixes: Vec<u64>, unknown: u32) -> Self {
        prefixes.sort_unstable();
        prefixes.dedup();
        let affordable = (MAX_COUNTERS / prefixes.len().max(1)).max(1).ilog2();
        let width = affordable.clamp(MIN_DIGIT_BITS, MAX_DIGIT_BITS).min(unknown);
        Self { prefixes, width, below: unknown - width }
    }

    #[inline(always)]
    fn slot(&self, key: u64) -> Option<usize> {
        let head = key >> self.below;
        let row = self.prefixes.binary_search(&(head >> self.width)).ok()?;
        Some((row << self.width) | (head as usize & ((1 << self.width) - 1)))
    }

    fn slots(&self) -> usize {
        self.prefixes.len() << self.width
    }

    /// Extends `wanted` by one digit. Returns `None` if `counts` contradict the previous pass.
    fn narrow(&self, wanted: PartialKey, counts: &[u64]) -> Option<PartialKey> {
        let row = self.prefixes.binary_search(&wanted.prefix).ok()?;
        let mut rank = wanted.rank;
        for (digit, &count) in (0..).zip(counts.chunks(1 << self.width).nth(row)?) {
            if rank < count {
                return Some(PartialKey { prefix: (wanted.prefix << self.width) | digit, rank });
            }
            rank -= count;
        }
        None
    }
}

/// A partly known key: its prefix, and its rank among the keys with that prefix.
#[derive(Clone, Copy)]
struct PartialKey {
    prefix: u64,
    rank: u64,
}

impl Scan<'_> {
    /// Returns the exact percentiles for `percents` from 0 to 100, interpolated linearly as in numpy.
    pub fn percentiles(
        &self,
        percents: &[f64],
        skip_nan: bool,
        monitor: &mut dyn Monitor,
    ) -> Result<Vec<f64>> {
        percentiles(self.source.info().dtype, percents, skip_nan, |digits| self.count_digits(digits, monitor))
    }

    /// Returns this region's counts for one pass of [`percentiles`].
    pub fn count_digits(&self, digits: &Digits, monitor: &mut dyn Monitor) -> Result<Vec<u64>> {
        if digits.width > MAX_DIGIT_BITS || digits.below >= u64::BITS {
            refuse!("a key has no digit of {} bits above {} more. Check both", digits.width, digits.below);
        }
        with_type!(self.source.info().dtype, T =>
            self.counts(digits.slots(), monitor, |value: T| digits.slot(value.key())))
    }
}

/// Like [`Scan::percentiles`], for pixels that are split among several scans or processes.
///
/// `count` is called once per pass, and must return the sum of [`Scan::count_digits`] over all scans.
pub fn percentiles(
    dtype: DType,
    percents: &[f64],
    skip_nan: bool,
    mut count: impl FnMut(&Digits) -> Result<Vec<u64>>,
) -> Result<Vec<f64>> {
    if let Some(percent) = percents.iter().find(|percent| !(0.0..=100.0).contains(*percent)) {
        refuse!("there is no percentile {percent}. Give numbers from 0 to 100");
    }
    let mut digits = Digits::after(vec![0], 8 * dtype.size() as u32);
    let mut counts = count(&digits)?;
    // NaN's key is above every number's, so the last counter holds only NaNs.
    let nans = if dtype.is_float() { counts.pop().unwrap_or(0) } else { 0 };
    let pixels = counts.iter().fold(0_u64, |sum, &count| sum.saturating_add(count));
    let Some(last) = pixels.checked_sub(1).filter(|_| (skip_nan || nans == 0) && !percents.is_empty()) else {
        return Ok(vec![f64::NAN; percents.len()]);
    };

    let positions: Vec<f64> = percents.iter().map(|percent| last as f64 * (percent / 100.0)).collect();
    let neighbours = positions.iter().flat_map(|&at| [at as u64, (at as u64).saturating_add(1)]);
    let mut keys: Vec<_> = neighbours.map(|rank| PartialKey { prefix: 0, rank: rank.min(last) }).collect();
    loop {
        for key in &mut keys {
            *key = digits.narrow(*key, &counts).ok_or_else(pixels_changed)?;
        }
        if digits.below == 0 {
            break;
        }
        digits = Digits::after(keys.iter().map(|key| key.prefix).collect(), digits.below);
        counts = count(&digits)?;
    }

    let value = |key: PartialKey| with_type!(dtype, T => T::from_key(key.prefix).scalar());
    let interpolate = |(&[low, high], position): (&[PartialKey; 2], f64)| {
        let (low, high, weight) = (value(low), value(high), position.fract());
        let gap = difference(high, low);
        // Interpolate from the nearer end, to round as numpy does.
        if weight < 0.5 { low.to_f64() + gap * weight } else { high.to_f64() - gap * (1.0 - weight) }
    };
    Ok(keys.as_chunks().0.iter().zip(positions).map(interpolate).collect())
}

fn pixels_changed() -> Error {
    let problem = "the pixels changed while they were being read. Try again when nothing writes to them";
    Error::new(ErrorKind::Io, problem)
}

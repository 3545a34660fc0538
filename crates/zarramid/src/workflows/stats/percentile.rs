//! Exact percentiles in bounded memory, by radix selection.
//!
//! Each pixel has a key that sorts as its value does. A pass counts the next digit of the keys that
//! begin as a wanted one does, which settles that digit of it.

use serde::{Deserialize, Serialize};

use super::scan::Scan;
use crate::base::{DType, Error, ErrorKind, Monitor, Result, refuse, with_type};
use crate::kernels::{PixelNumber, difference};

/// A digit has as many bits as keep a pass within `MOST_COUNTERS`, between these limits.
const NARROWEST_DIGIT: u32 = 4;
const WIDEST_DIGIT: u32 = 16;
const MOST_COUNTERS: usize = 1 << 18;

/// What one pass of [`percentiles`] has to count.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Digits {
    /// The beginnings of the keys that matter, ascending.
    prefixes: Vec<u64>,
    /// The bits of the digit that follows them.
    width: u32,
    /// The bits of a key after that digit.
    below: u32,
}

impl Digits {
    fn after(mut prefixes: Vec<u64>, unknown: u32) -> Self {
        prefixes.sort_unstable();
        prefixes.dedup();
        let affordable = (MOST_COUNTERS / prefixes.len().max(1)).max(1).ilog2();
        let width = affordable.clamp(NARROWEST_DIGIT, WIDEST_DIGIT).min(unknown);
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

    /// `wanted` with one more digit; `None` if the counts contradict those of the pass before.
    fn narrow(&self, wanted: Wanted, counts: &[u64]) -> Option<Wanted> {
        let row = self.prefixes.binary_search(&wanted.prefix).ok()?;
        let mut rank = wanted.rank;
        for (digit, &count) in (0..).zip(counts.chunks(1 << self.width).nth(row)?) {
            if rank < count {
                return Some(Wanted { prefix: (wanted.prefix << self.width) | digit, rank });
            }
            rank -= count;
        }
        None
    }
}

/// A key, as far as it is known: its beginning, and its rank among the keys that begin so.
#[derive(Clone, Copy)]
struct Wanted {
    prefix: u64,
    rank: u64,
}

impl Scan<'_> {
    /// The values below which these percentages of the pixels lie, interpolated as by numpy's default.
    pub fn percentiles(
        &self,
        percents: &[f64],
        skip_nan: bool,
        monitor: &mut dyn Monitor,
    ) -> Result<Vec<f64>> {
        percentiles(self.source.info().dtype, percents, skip_nan, |digits| self.count_digits(digits, monitor))
    }

    /// This region's part in one pass of [`percentiles`].
    pub fn count_digits(&self, digits: &Digits, monitor: &mut dyn Monitor) -> Result<Vec<u64>> {
        if digits.width > WIDEST_DIGIT || digits.below >= u64::BITS {
            refuse!("a key has no digit of {} bits above {} more. Check both", digits.width, digits.below);
        }
        with_type!(self.source.info().dtype, T =>
            self.counts(digits.slots(), monitor, |value: T| digits.slot(value.key())))
    }
}

/// [`Scan::percentiles`] of pixels that are spread out: `count` sums [`Scan::count_digits`] over them.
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
    // No number's key begins with as many ones as that of NaN.
    let nans = if dtype.is_float() { counts.pop().unwrap_or(0) } else { 0 };
    let pixels = counts.iter().fold(0_u64, |sum, &count| sum.saturating_add(count));
    let Some(last) = pixels.checked_sub(1).filter(|_| (skip_nan || nans == 0) && !percents.is_empty()) else {
        return Ok(vec![f64::NAN; percents.len()]);
    };

    let positions: Vec<f64> = percents.iter().map(|percent| last as f64 * (percent / 100.0)).collect();
    let neighbours = positions.iter().flat_map(|&at| [at as u64, (at as u64).saturating_add(1)]);
    let mut keys: Vec<_> = neighbours.map(|rank| Wanted { prefix: 0, rank: rank.min(last) }).collect();
    loop {
        for key in &mut keys {
            *key = digits.narrow(*key, &counts).ok_or_else(changed)?;
        }
        if digits.below == 0 {
            break;
        }
        digits = Digits::after(keys.iter().map(|key| key.prefix).collect(), digits.below);
        counts = count(&digits)?;
    }

    let value = |key: Wanted| with_type!(dtype, T => T::from_key(key.prefix).scalar());
    let interpolate = |(&[low, high], position): (&[Wanted; 2], f64)| {
        let (low, high, weight) = (value(low), value(high), position.fract());
        let gap = difference(high, low);
        // From the nearer end, so that it rounds as in numpy.
        if weight < 0.5 { low.to_f64() + gap * weight } else { high.to_f64() - gap * (1.0 - weight) }
    };
    Ok(keys.as_chunks().0.iter().zip(positions).map(interpolate).collect())
}

fn changed() -> Error {
    Error::new(ErrorKind::Io, "the pixels changed between two passes. Try again when nothing writes to them")
}

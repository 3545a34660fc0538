//! Counting pixels in bins.

use super::scan::Scan;
use crate::base::{Monitor, Result, refuse, with_type};
use crate::kernels::PixelNumber;

impl Scan<'_> {
    /// Counts the pixels between each pair of consecutive `edges`. Only the last bin includes its upper edge.
    ///
    /// Pixels are compared as float64. NaN is in no bin.
    pub fn histogram(&self, edges: &[f64], monitor: &mut dyn Monitor) -> Result<Vec<u64>> {
        if edges.len() < 2 || !edges.is_sorted() {
            refuse!("{edges:?} are not valid bin edges. Give two or more numbers, in ascending order");
        }
        let count = edges.len() - 1;
        let bins = Bins { edges, per_unit: count as f64 / (edges[count] - edges[0]) };
        with_type!(self.source.info().dtype, T =>
            self.counts(count, monitor, |value: T| bins.find(value.scalar().to_f64())))
    }
}

struct Bins<'a> {
    edges: &'a [f64],
    per_unit: f64,
}

impl Bins<'_> {
    #[inline(always)]
    fn find(&self, value: f64) -> Option<usize> {
        let (edges, last) = (self.edges, self.edges.len() - 2);
        if !(edges[0]..=edges[last + 1]).contains(&value) {
            return None;
        }
        // For equal bins the guess is right except for rounding. Otherwise, search the edges.
        let guess = (((value - edges[0]) * self.per_unit) as usize).min(last);
        let is_right = (edges[guess]..edges[guess + 1]).contains(&value);
        Some(if is_right { guess } else { edges[1..=last].partition_point(|&edge| edge <= value) })
    }
}

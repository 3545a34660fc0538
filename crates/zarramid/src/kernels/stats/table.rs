//! The moments of a region: as a whole, or for each index along one axis.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::moments::Moments;
use crate::base::{DType, Error, Region, Result, refuse};

/// The result of [`Scan::stats`](crate::Scan::stats). Results for parts of an array can be merged.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Stats {
    dtype: DType,
    per: Option<usize>,
    skip_nan: bool,
    /// The index along `per` of the first row, in the whole array's coordinates.
    first: usize,
    rows: Vec<Moments>,
}

impl Stats {
    pub(crate) fn empty(dtype: DType, region: &Region, per: Option<usize>, skip_nan: bool) -> Result<Self> {
        let (first, len) = per.map_or((0, 1), |axis| (region.start[axis], region.shape[axis]));
        let mut stats = Self { dtype, per, skip_nan, first, rows: Vec::new() };
        stats.extend_to(first..first + len)?;
        Ok(stats)
    }

    /// The type of the pixels.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The axis whose indices each have their own statistics, if any.
    pub fn per(&self) -> Option<usize> {
        self.per
    }

    /// The moments of each index along [`per`](Self::per), or a single entry for all pixels.
    pub fn moments(&self) -> &[Moments] {
        &self.rows
    }

    /// Merges in the statistics of other pixels. Entries with the same index along `per` are combined.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        if (self.dtype, self.per, self.skip_nan) != (other.dtype, other.per, other.skip_nan) {
            refuse!(
                "statistics of {} can't be merged with those of {}. \
                 Compute all parts with the same options",
                self.describe(),
                other.describe()
            );
        }
        self.extend_to(other.indices())?;
        let rows = self.rows[other.first - self.first..].iter_mut();
        rows.zip(&other.rows).for_each(|(row, more)| row.merge(more));
        Ok(())
    }

    /// Serializes the statistics for another process that runs the same version of zarramid.
    pub fn pack(&self) -> Result<Vec<u8>> {
        postcard::to_allocvec(self).map_err(Error::external)
    }

    /// The inverse of [`Stats::pack`].
    pub fn unpack(bytes: &[u8]) -> Result<Self> {
        let is_valid = |stats: &Self| stats.first.checked_add(stats.rows.len()).is_some();
        postcard::from_bytes(bytes).ok().filter(is_valid).ok_or_else(|| {
            Error::invalid("these statistics are damaged, or from another release. Compute them again")
        })
    }

    pub(crate) fn row(&mut self, index: usize) -> &mut Moments {
        &mut self.rows[index - self.first]
    }

    fn indices(&self) -> Range<usize> {
        self.first..self.first + self.rows.len()
    }

    fn extend_to(&mut self, indices: Range<usize>) -> Result<()> {
        let (first, end) = (indices.start.min(self.first), indices.end.max(self.indices().end));
        if self.rows.try_reserve(end - first - self.rows.len()).is_err() {
            refuse!(
                "statistics for {} indices don't fit in memory. Choose a shorter axis for per",
                end - first
            );
        }
        self.rows.resize(end - first, Moments::empty(self.dtype));
        self.rows.rotate_right(self.first - first);
        self.first = first;
        Ok(())
    }

    fn describe(&self) -> String {
        let per = self.per.map(|axis| format!(" per axis {axis}")).unwrap_or_default();
        format!("{}{per}{}", self.dtype, if self.skip_nan { " with skip_nan" } else { "" })
    }
}

//! A source with its axes reordered. Only strides change, so no pixel is copied.

use super::traits::{Reader, Receiver, Source, SourceInfo};
use crate::base::{Dims, Region, Result};
use crate::zarr::{AxisName, Description};

/// Returns the permutation into storage order: t, c, then the spatial axes in their given order.
pub(crate) fn stored_order(names: &[AxisName]) -> Dims {
    let mut order: Dims = (0..names.len()).collect();
    order.sort_by_key(|&axis| names[axis].min(AxisName::Z));
    order
}

pub(crate) struct Transposed<S> {
    inner: S,
    /// The inner axis for each axis, or `None` for a new axis of length 1.
    origins: Vec<Option<usize>>,
    pub(crate) info: SourceInfo,
}

impl<S: Source> Transposed<S> {
    /// Inner axes that `origins` leaves out must have length 1. `description` describes the result.
    pub fn new(inner: S, origins: impl IntoIterator<Item = Option<usize>>, description: Description) -> Self {
        let origins = Vec::from_iter(origins);
        let pick =
            |values: &[usize]| origins.iter().map(|origin| origin.map_or(1, |axis| values[axis])).collect();
        let from = inner.info();
        let info = SourceInfo {
            shape: pick(&from.shape),
            block: pick(&from.block),
            efficient_read: pick(&from.efficient_read),
            reads: from.reads.as_ref().map(|reads| {
                reads
                    .iter()
                    .map(|regions| regions.iter().map(|region| transpose(region, &origins)).collect())
                    .collect()
            }),
            description,
            ..from.clone()
        };
        Self { inner, origins, info }
    }
}

/// Drops the axes of length 1 from `source`. Returns `None` unless that leaves one plane.
pub(crate) fn as_plane<S: Source>(source: S) -> Option<Transposed<S>> {
    let shape = &source.info().shape;
    let axes =
        Vec::from_iter((0..shape.len()).filter(|&axis| shape.len() == 2 || shape[axis] != 1).map(Some));
    (axes.len() == 2 && !shape.contains(&0)).then(|| Transposed::new(source, axes, Description::default()))
}

/// Maps a region of the inner source to the reordered axes.
fn transpose(region: &Region, origins: &[Option<usize>]) -> Region {
    let range = |axis: usize| region.start[axis]..region.start[axis] + region.shape[axis];
    origins.iter().map(|origin| origin.map_or(0..1, range)).collect()
}

impl<S: Source> Source for Transposed<S> {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn is_current(&self) -> bool {
        self.inner.is_current()
    }

    fn occupied(&self) -> Option<Vec<Region>> {
        Some(self.inner.occupied()?.iter().map(|region| transpose(region, &self.origins)).collect())
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        let inner_rank = self.inner.info().shape.len();
        if self.origins.iter().copied().eq((0..inner_rank).map(Some)) {
            return self.inner.reader();
        }
        Box::new(TransposedReader { inner: self.inner.reader(), inner_rank, origins: &self.origins })
    }
}

struct TransposedReader<'a> {
    inner: Box<dyn Reader + 'a>,
    inner_rank: usize,
    origins: &'a [Option<usize>],
}

impl Reader for TransposedReader<'_> {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        let origins = self.origins;
        let range = |region: &Region, axis: Option<usize>| {
            axis.and_then(|axis| region.ranges().nth(axis)).unwrap_or(0..1)
        };
        let outer_axis = |inner| origins.iter().position(|&origin| origin == Some(inner));
        let wanted: Region = (0..self.inner_rank).map(|inner| range(region, outer_axis(inner))).collect();
        let kept: Dims = origins.iter().flatten().copied().collect();
        self.inner.read(&wanted, &mut |piece, pixels| {
            let added = (0..origins.len()).filter(|&axis| origins[axis].is_none());
            let pixels = added.fold(pixels.permuted(&kept), |pixels, axis| pixels.with_axis(axis));
            receive(&origins.iter().map(|&origin| range(piece, origin)).collect(), &pixels)
        })
    }
}

//! A source with its axes reordered. Only strides change, so no pixel is copied.

use super::info::SourceInfo;
use super::traits::{Inputs, Reader, Receiver, Source, Step, step_methods};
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
                if origins.iter().copied().eq((0..from.shape.len()).map(Some)) {
                    return reads.clone();
                }
                reads
                    .iter()
                    .map(|regions| regions.iter().map(|region| transpose(region, &origins)).collect())
                    .collect()
            }),
            description,
            dimension_names: from
                .dimension_names
                .as_ref()
                .and_then(|names| origins.iter().map(|&origin| names.get(origin?).cloned()).collect()),
            ..from.clone()
        };
        Self { inner, origins, info }
    }

    /// Gives `inner` another description, and leaves its axes as they are.
    pub fn described(inner: S, description: Description) -> Self {
        let rank = inner.info().shape.len();
        Self::new(inner, (0..rank).map(Some), description)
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
    origins.iter().map(|origin| origin.map_or(0..1, |axis| region.range(axis))).collect()
}

/// The inverse of [`transpose`].
fn restore(region: &Region, origins: &[Option<usize>], inner_rank: usize) -> Region {
    let outer_axis = |inner| origins.iter().position(|&origin| origin == Some(inner));
    (0..inner_rank).map(|inner| outer_axis(inner).map_or(0..1, |axis| region.range(axis))).collect()
}

impl<S: Source> Source for Transposed<S> {
    step_methods!();

    fn occupied(&self) -> Option<Vec<Region>> {
        Some(self.inner.occupied()?.iter().map(|region| transpose(region, &self.origins)).collect())
    }
}

impl<S: Source> Step for Transposed<S> {
    fn input(&self, _: usize) -> &dyn Source {
        &self.inner
    }

    fn needs(&self, regions: &[Region]) -> Vec<(usize, Region)> {
        regions
            .iter()
            .map(|region| (0, restore(region, &self.origins, self.inner.info().shape.len())))
            .collect()
    }

    fn affected(&self, _: usize, region: &Region) -> Vec<Region> {
        vec![transpose(region, &self.origins)]
    }

    fn reader_of<'r>(&'r self, inputs: Inputs<'r>) -> Box<dyn Reader + 'r> {
        let (inner, inner_rank) = ((inputs.open)(0), self.inner.info().shape.len());
        if self.origins.iter().copied().eq((0..inner_rank).map(Some)) {
            return inner;
        }
        Box::new(TransposedReader { inner, inner_rank, origins: &self.origins })
    }
}

struct TransposedReader<'a> {
    inner: Box<dyn Reader + 'a>,
    inner_rank: usize,
    origins: &'a [Option<usize>],
}

impl Reader for TransposedReader<'_> {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        let (origins, wanted) = (self.origins, restore(region, self.origins, self.inner_rank));
        let kept: Dims = origins.iter().flatten().copied().collect();
        self.inner.read(&wanted, &mut |piece, pixels| {
            let added = (0..origins.len()).filter(|&axis| origins[axis].is_none());
            let pixels = added.fold(pixels.permuted(&kept), |pixels, axis| pixels.with_axis(axis));
            receive(&transpose(piece, origins), &pixels)
        })
    }
}

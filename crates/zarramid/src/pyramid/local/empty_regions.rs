//! The parts of a sparse source that hold only the fill value, and so need no reading or downsampling.

use std::collections::HashSet;

use crate::base::{Fill, Grid, Region};
use crate::formats::Source;
use crate::pyramid::plan::Pyramid;

/// The most cells that one thread fills at a time.
const MAX_CELLS: usize = 64;

pub(super) struct EmptyRegions<'a> {
    pyramid: &'a Pyramid,
    tiers: Vec<Grid>,
    reads: Grid,
    /// The nodes of the walk's tree, on all tiers, that may hold values other than the fill value.
    occupied: HashSet<Region>,
}

impl<'a> EmptyRegions<'a> {
    /// Returns `None` unless the source is sparse, and every level of `pyramid` keeps its fill value.
    pub fn of(source: &dyn Source, pyramid: &'a Pyramid, tiers: &[Grid], reads: &Grid) -> Option<Self> {
        let fill = Fill::new(pyramid.levels[0].layout.dtype, source.info().fill_value?).ok()?;
        let keeps_fill = pyramid.levels.iter().all(|level| {
            level.layout.fill == fill
                && level.factors.as_ref().is_none_or(|factors| pyramid.method.keeps(fill, factors))
        });
        let mut occupied = HashSet::new();
        for region in keeps_fill.then(|| source.occupied())?? {
            for tier in tiers {
                occupied.extend(tier.touching(&region).indices().map(|index| tier.region(&index)));
            }
        }
        Some(Self { pyramid, tiers: tiers.into(), reads: reads.clone(), occupied })
    }

    /// If `node` is empty, returns the coarsest level that it can be fed to, and its region on that level. On
    /// each finer level the node is whole files, which are not stored.
    pub fn fill_shortcut(&self, node: &Region) -> Option<(usize, Region)> {
        let is_whole = |grid: &Grid, region: &Region| grid.covered_by(&grid.touching(region)) == *region;
        let is_node = self.tiers.iter().any(|tier| is_whole(tier, node) && tier.touching(node).volume() == 1);
        if !is_node || self.occupied.contains(node) || !is_whole(&self.reads, node) {
            return None;
        }
        let mut coarsest = (0, node.clone());
        for level in &self.pyramid.levels {
            let is_left_out =
                [level.cells(), level.layout.file_grid()].iter().all(|grid| is_whole(grid, &coarsest.1));
            let Some(factors) = level.factors.as_ref().filter(|_| is_left_out) else { break };
            coarsest = (coarsest.0 + 1, coarsest.1.coarsened(factors));
        }
        let cells = self.pyramid.levels[coarsest.0].cells().touching(&coarsest.1).volume();
        (cells <= MAX_CELLS).then_some(coarsest)
    }
}

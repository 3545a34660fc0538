//! The parts of a sparse source that hold only fill, and so need neither reading nor reducing.

use std::collections::HashSet;

use crate::base::{Fill, Grid, Region};
use crate::formats::Source;
use crate::pyramid::plan::Pyramid;

/// The most cells that one thread is given to fill at a time.
const MOST_CELLS: usize = 64;

pub(super) struct EmptyRegions<'a> {
    pyramid: &'a Pyramid,
    tiers: Vec<Grid>,
    reads: Grid,
    /// The nodes of the walk's tree, on all of its tiers, that have other pixels.
    occupied: HashSet<Region>,
}

impl<'a> EmptyRegions<'a> {
    /// `None` unless the source is sparse, and its fill is the same on every level of `pyramid`.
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

    /// If `node` is vacant: the lowest level that it can be fed to, and its region there. On the levels
    /// above, it is whole files that are left out.
    pub fn shortcut(&self, node: &Region) -> Option<(usize, Region)> {
        let is_whole = |grid: &Grid, region: &Region| grid.covered_by(&grid.touching(region)) == *region;
        let is_node = self.tiers.iter().any(|tier| is_whole(tier, node) && tier.touching(node).volume() == 1);
        if !is_node || self.occupied.contains(node) || !is_whole(&self.reads, node) {
            return None;
        }
        let mut lowest = (0, node.clone());
        for level in &self.pyramid.levels {
            let is_left_out =
                [level.cells(), level.layout.file_grid()].iter().all(|grid| is_whole(grid, &lowest.1));
            let Some(factors) = level.factors.as_ref().filter(|_| is_left_out) else { break };
            lowest = (lowest.0 + 1, lowest.1.coarsened(factors));
        }
        let cells = self.pyramid.levels[lowest.0].cells().touching(&lowest.1).volume();
        (cells <= MOST_CELLS).then_some(lowest)
    }
}

//! Decides which task owns each cell and each shard. That depends only on geometry, so all workers agree.
//!
//! A cell or shard that depends on one block alone belongs to that block's task. Other cells go to *gather*
//! tasks, which come in tiers: each tier takes a few levels, and cuts them into parts of a bounded size. A
//! shard that no single one of these tasks can fill gets a task of its own.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::blocks::SourceBlocks;
use crate::base::{Dims, Grid, Region, volume, zip_with};
use crate::pyramid::plan::Pyramid;

/// A task within one output. Each task depends only on tasks that sort before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) enum Owner {
    Block(usize),
    Gather { tier: usize, part: usize },
    Shard { level: usize, number: usize },
}

pub(super) struct Routes<'a> {
    pyramid: &'a Pyramid,
    blocks: &'a SourceBlocks,
    cells: Vec<Grid>,
    /// For each level, its downsampling factors from level 0.
    total_factors: Vec<Dims>,
    /// For each level: its tier, and that tier's parts as a grid over level 0.
    gathers: Vec<(usize, Grid)>,
}

impl<'a> Routes<'a> {
    /// Plans the gather tasks. Each takes at most `gather_bytes` of pixels, unless one cell is larger.
    pub fn new(pyramid: &'a Pyramid, blocks: &'a SourceBlocks, gather_bytes: usize) -> Self {
        let cells = pyramid.levels.iter().map(|level| level.cells()).collect();
        let mut routes =
            Self { pyramid, blocks, cells, total_factors: pyramid.totals(), gathers: Vec::new() };
        while routes.gathers.len() < pyramid.levels.len() {
            let tier = routes.gathers.last().map_or(0, |(tier, _)| tier + 1);
            let (last, parts) = routes.tier_from(routes.gathers.len(), gather_bytes);
            routes.gathers.resize(last + 1, (tier, parts));
        }
        routes
    }

    /// Returns the last level of the tier that starts at level `first`, and the grid of the tier's parts.
    fn tier_from(&self, first: usize, limit: usize) -> (usize, Grid) {
        let (shape, size) = (&self.cells[0].shape, self.pyramid.levels[0].layout.dtype.size());
        let covered = |level: usize| {
            zip_with(
                &zip_with(&self.cells[level].cell, &self.total_factors[level], usize::saturating_mul),
                shape,
                usize::min,
            )
        };
        let fits = |part: &Dims| {
            volume(&zip_with(part, &self.total_factors[first], usize::div_ceil)) <= limit / size
        };
        let (mut last, mut part) = (first, covered(first));
        for next in (first + 1..self.cells.len()).map(covered) {
            let nests = (0..shape.len())
                .all(|axis| next[axis] == shape[axis] || next[axis].is_multiple_of(part[axis]));
            if !nests || !fits(&next) {
                break;
            }
            (last, part) = (last + 1, next);
        }
        // Parts as long as a block make fewer tasks, and hardly delay any of them.
        for (axis, &block) in self.blocks.largest.iter().enumerate().rev() {
            while part[axis] < block {
                let mut longer = part.clone();
                longer[axis] = shape[axis].min(2 * part[axis]);
                if !fits(&longer) {
                    break;
                }
                part = longer;
            }
        }
        (last, Grid::new(shape, &part))
    }

    /// Returns the task that owns all cells that `region` of `level` touches, if a single task does.
    fn common_owner(&self, level: usize, region: &Region) -> Option<Owner> {
        let whole_cells =
            |level: usize, region: &Region| self.cells[level].covered_by(&self.cells[level].touching(region));
        let region = whole_cells(level, region);
        let footprint = (0..level).rev().fold(region.clone(), |region, above| {
            let factors = self.pyramid.levels[above].factors.as_ref().expect("it has a next level");
            whole_cells(above, &region.refined(factors, &self.cells[above].shape))
        });
        if let Some(block) = self.blocks.containing(&footprint) {
            return Some(Owner::Block(block));
        }
        let (tier, parts) = &self.gathers[level];
        let touched = parts.touching(&region.refined(&self.total_factors[level], &parts.shape));
        (touched.volume() == 1)
            .then(|| Owner::Gather { tier: *tier, part: parts.cells().position(&touched.start) })
    }

    pub fn cell_owner(&self, level: usize, cell: &Region) -> Owner {
        self.common_owner(level, cell).expect("a tier's parts are whole cells")
    }

    /// Returns the owner of the shard that holds the chunk at `index`, if the level has shards.
    pub fn shard_owner(&self, level: usize, index: &[usize]) -> Option<Owner> {
        let layout = &self.pyramid.levels[level].layout;
        let (shards, at) =
            (layout.file_grid(), zip_with(index, &layout.chunks_per_shard()?, |at, count| at / count));
        let own_task = || Owner::Shard { level, number: shards.cells().position(&at) };
        // A shard of level 0 never waits for a gather task, so that a kill loses only the open shards.
        let owner = self.common_owner(level, &shards.region(&at));
        Some(owner.filter(|owner| level > 0 || matches!(owner, Owner::Block(_))).unwrap_or_else(own_task))
    }

    /// Returns every (sender, receiver) pair of tasks.
    pub fn edges(&self) -> BTreeSet<(Owner, Owner)> {
        let mut edges = BTreeSet::new();
        for (number, (level, cells)) in self.pyramid.levels.iter().zip(&self.cells).enumerate() {
            let chunks = level.layout.chunk_grid();
            for cell in cells.clone().split(Region::whole(&cells.shape)) {
                let owner = self.cell_owner(number, &cell);
                let mut link = |from, to| {
                    if from != to {
                        edges.insert((from, to));
                    }
                };
                if number == 0 {
                    self.blocks.touching(&cell).for_each(|block| link(Owner::Block(block), owner));
                }
                for index in chunks.touching(&cell).indices().take_while(|_| level.layout.shards.is_some()) {
                    // A chunk of level 0 is encoded by the block that holds it, if one does.
                    let block =
                        (number == 0).then(|| self.blocks.containing(&chunks.region(&index))).flatten();
                    self.shard_owner(number, &index)
                        .into_iter()
                        .for_each(|shard| link(block.map_or(owner, Owner::Block), shard));
                }
                if let (Some(factors), Some(next)) = (&level.factors, self.cells.get(number + 1)) {
                    for index in next.touching(&cell.coarsened(factors)).indices() {
                        link(owner, self.cell_owner(number + 1, &next.region(&index)));
                    }
                }
            }
        }
        edges
    }
}

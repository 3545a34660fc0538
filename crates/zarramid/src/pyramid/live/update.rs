//! Applies a change to level 0, and then to each lower level in turn.
//!
//! If there may be other writers, each file is locked while it is read and replaced, and a lower level takes
//! its pixels from the level above as stored at that moment. So the last writer leaves the file correct for
//! all, and no writer ever holds two locks.

use std::collections::HashMap;

use super::chunk_update::UpdateInput;
use super::pass::LevelPass;
use super::patch::Patch;
use super::replace::FileReplacer;
use super::updater::Updater;
use crate::base::{Dims, Grid, Region, Result, TaskQueue};

impl Updater<'_> {
    /// Stores `patches` in level 0, and updates the lower levels.
    pub fn write(&self, patches: &[Patch]) -> Result<()> {
        self.update(patches, self.lower_regions(patches.iter().map(|patch| patch.region.clone()).collect()))
    }

    /// Stores `patches` in level 0, and leaves the lower levels stale.
    pub fn write_level_0(&self, patches: &[Patch]) -> Result<()> {
        self.update(patches, std::iter::empty())
    }

    /// Updates the lower levels for the `changed` regions of level 0. Each file is rewritten once.
    pub fn update_lower_levels(&self, changed: Vec<Region>) -> Result<()> {
        self.recompute(self.lower_regions(changed))
    }

    /// Recomputes the regions in `lower`, which has a list of disjoint ones for each level from 1 on.
    pub fn recompute(&self, lower: impl Iterator<Item = Vec<Region>>) -> Result<()> {
        self.update(&[], lower)
    }

    /// Returns, for each lower level, the regions that depend on the `changed` regions of level 0.
    fn lower_regions(&self, changed: Vec<Region>) -> impl Iterator<Item = Vec<Region>> {
        self.levels.downsampling.steps.iter().enumerate().scan(changed, |changed, (above, factors)| {
            let disjoint = merge_by_cell(std::mem::take(changed), &self.levels.cells(above));
            changed.extend(disjoint.into_iter().map(|region| region.coarsened(factors)));
            Some(changed.clone())
        })
    }

    fn update(&self, patches: &[Patch], lower: impl Iterator<Item = Vec<Region>>) -> Result<()> {
        let (replacer, mut lower) = (&FileReplacer::new(self), lower.peekable());
        let stored = TaskQueue::run(|tasks| {
            let mut reductions =
                LevelPass::new(self, replacer, 0, UpdateInput::Patches(patches), lower.peek().is_some())
                    .run(tasks)?;
            for (above, regions) in lower.enumerate() {
                reductions =
                    LevelPass::new(self, replacer, above + 1, UpdateInput::Above(regions, reductions), true)
                        .run(tasks)?;
            }
            Ok(())
        });
        let stored = stored.and_then(|()| replacer.finish_pending());
        // Readers notice changed pixels by the modification times of the level folders.
        self.levels.arrays.iter().for_each(|array| array.node.location.touch());
        stored
    }
}

/// Merges `regions` into one box for each cell that they touch, so that no two share a downsampling window.
fn merge_by_cell(regions: Vec<Region>, cells: &Grid) -> Vec<Region> {
    if regions.len() == 1 {
        return regions;
    }
    let mut boxes = HashMap::<Dims, Region>::new();
    for part in regions.into_iter().flat_map(|region| cells.clone().split(region)) {
        boxes
            .entry(cells.touching(&part).start)
            .and_modify(|known| *known = known.hull(&part))
            .or_insert(part);
    }
    boxes.into_values().collect()
}

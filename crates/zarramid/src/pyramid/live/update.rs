//! Taking a change through the levels, one after another.
//!
//! Where others may write too, each file is locked while it is read and replaced, and a lower level
//! takes its pixels from the level above as that is stored *then*. So whoever comes last leaves the
//! file right for all, and no writer ever holds two locks.

use std::collections::HashMap;

use super::chunk_update::UpdateInput;
use super::pass::Pass;
use super::patch::Patch;
use super::replace::FileReplacer;
use super::updater::Updater;
use crate::base::{Dims, Grid, Region, Result, TaskQueue};

impl Updater<'_> {
    /// Stores `patches`, and all that follows from them.
    pub fn write(&self, patches: &[Patch]) -> Result<()> {
        self.update(patches, self.below(patches.iter().map(|patch| patch.region.clone()).collect()))
    }

    /// Stores `patches` in level 0 alone.
    pub fn paste(&self, patches: &[Patch]) -> Result<()> {
        self.update(patches, std::iter::empty())
    }

    /// Makes the lower levels follow `changed` regions of level 0. Each file is rewritten once.
    pub fn refresh(&self, changed: Vec<Region>) -> Result<()> {
        self.remake(self.below(changed))
    }

    /// Makes regions of the `lower` levels again: a list for each from level 1 on, without overlaps.
    pub fn remake(&self, lower: impl Iterator<Item = Vec<Region>>) -> Result<()> {
        self.update(&[], lower)
    }

    /// For each lower level, the regions that follow from `changed` ones of level 0.
    fn below(&self, changed: Vec<Region>) -> impl Iterator<Item = Vec<Region>> {
        self.levels.downsampling.steps.iter().enumerate().scan(changed, |changed, (above, factors)| {
            let disjoint = merged(std::mem::take(changed), &self.levels.cells(above));
            changed.extend(disjoint.into_iter().map(|region| region.coarsened(factors)));
            Some(changed.clone())
        })
    }

    fn update(&self, patches: &[Patch], lower: impl Iterator<Item = Vec<Region>>) -> Result<()> {
        let (replacer, mut lower) = (&FileReplacer::new(self), lower.peekable());
        let stored = TaskQueue::run(|tasks| {
            let mut reductions =
                Pass::new(self, replacer, 0, UpdateInput::Patches(patches), lower.peek().is_some())
                    .run(tasks)?;
            for (above, regions) in lower.enumerate() {
                reductions =
                    Pass::new(self, replacer, above + 1, UpdateInput::Above(regions, reductions), true)
                        .run(tasks)?;
            }
            Ok(())
        });
        let stored = stored.and_then(|()| replacer.settle());
        // The folders' times tell readers that pixels have changed.
        self.levels.arrays.iter().for_each(|array| array.node.location.touch());
        stored
    }
}

/// `regions` as one box for each of the `cells` that they touch, so that none overlaps another's windows.
fn merged(regions: Vec<Region>, cells: &Grid) -> Vec<Region> {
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

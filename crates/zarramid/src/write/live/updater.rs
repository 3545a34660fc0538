//! Taking a change through the levels, one after another.
//!
//! Where others may write too, each file is locked while it is read and replaced, and a lower level
//! takes its pixels from the level above as that is stored *then*. So whoever comes last leaves the
//! file right for all, and no writer ever holds two locks.

use std::collections::HashMap;

use super::Settings;
use super::buffers::{Buffers, Reductions};
use super::composer::Input;
use super::levels::Levels;
use super::pass::Pass;
use super::patch::Patch;
use crate::commit::Session;
use crate::error::Result;
use crate::grid::{Dims, Grid, Region};
use crate::runtime::Crew;

pub(super) struct Updater<'a> {
    pub levels: &'a Levels,
    pub session: &'a Session,
    pub buffers: &'a Buffers,
    pub settings: Settings,
    pub crew: &'a Crew,
    /// Whether others may be writing the same files.
    pub takes_turns: bool,
}

impl Updater<'_> {
    /// Stores `patches`, and all that follows from them.
    pub fn write(&self, patches: &[Patch]) -> Result<()> {
        let changed = patches.iter().map(|patch| patch.region.clone()).collect();
        Pass::new(self, 0, Input::Patches(patches), true)
            .run(|reductions| self.cascade(0, changed, reductions))
    }

    /// Stores `patches` in level 0 alone.
    pub fn paste(&self, patches: &[Patch]) -> Result<()> {
        Pass::new(self, 0, Input::Patches(patches), false).run(|_| Ok(()))
    }

    /// Makes the lower levels follow `changed` regions of level 0. Each file is rewritten once.
    pub fn refresh(&self, changed: Vec<Region>) -> Result<()> {
        self.cascade(0, changed, Reductions::default())
    }

    /// Makes regions of the levels from `number` on again: one list for each, without overlaps.
    pub fn remake(&self, number: usize, regions: &[Vec<Region>], above: Reductions) -> Result<()> {
        let [own, rest @ ..] = regions else { return Ok(()) };
        Pass::new(self, number, Input::Above(own, above), true)
            .run(|made| self.remake(number + 1, rest, made))
    }

    fn cascade(&self, above: usize, changed: Vec<Region>, reductions: Reductions) -> Result<()> {
        let Some(factors) = self.levels.marker.steps.get(above) else { return Ok(()) };
        let disjoint = merged(changed, &self.levels.cells(above));
        let changed = Vec::from_iter(disjoint.into_iter().map(|region| region.coarsened(factors)));
        let pass = Pass::new(self, above + 1, Input::Above(&changed, reductions), true);
        pass.run(|made| self.cascade(above + 1, changed.clone(), made))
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

//! From each block's own objects to those of the whole image.

use std::collections::BTreeSet;

use super::provisional::{NOWHERE, Provisional};
use crate::base::{Dims, Region};
use crate::ops::Tiling;

/// The pairs of objects of two blocks that are one: those with two adjacent pixels, one on each side of
/// the border, to which both blocks gave one label. Pixels that meet at a corner are adjacent.
pub(super) fn joins(
    tiling: &Tiling,
    (a, ours): (usize, &Provisional),
    (b, theirs): (usize, &Provisional),
) -> BTreeSet<(u32, u32)> {
    let (mut pairs, reach) = (BTreeSet::new(), tiling.reach());
    let beyond = tiling.owned(b);
    for pixel in tiling.owned(a).into_iter().flat_map(|own| own.intersect(&theirs.region).indices()) {
        let pair = (ours.at(&pixel), theirs.at(&pixel));
        if pair.0 == 0 || pair.1 == 0 || pairs.contains(&pair) {
            continue;
        }
        let around = tiling.grown(&Region::new(&pixel, &Dims::from_elem(1, pixel.len())), &reach);
        let mut neighbours = beyond.iter().flat_map(|own| own.intersect(&around).indices());
        if neighbours.any(|other| (ours.at(&other), theirs.at(&other)) == pair) {
            pairs.insert(pair);
        }
    }
    pairs
}

/// All blocks' objects, in sets that are one object each.
pub(super) struct Objects {
    /// Where each block's objects start among all.
    starts: Vec<usize>,
    firsts: Vec<u64>,
    /// Each set is a tree whose root has the earliest first pixel.
    parents: Vec<usize>,
}

/// The final id of each block's objects.
pub(super) struct Numbering {
    starts: Vec<usize>,
    ids: Vec<u64>,
    pub count: u64,
}

impl Objects {
    /// From the first pixels of each block's objects.
    pub fn new(blocks: Vec<Vec<u64>>) -> Self {
        let starts = blocks
            .iter()
            .scan(0, |next, firsts| Some(std::mem::replace(next, *next + firsts.len())))
            .collect();
        let firsts = blocks.concat();
        Self { starts, parents: (0..firsts.len()).collect(), firsts }
    }

    fn root(&mut self, mut object: usize) -> usize {
        while self.parents[object] != object {
            self.parents[object] = self.parents[self.parents[object]];
            object = self.parents[object];
        }
        object
    }

    /// Makes one of two objects, each given by its block and its number there.
    pub fn join(&mut self, objects: [(usize, u32); 2]) {
        let mut roots = objects.map(|(block, id)| self.root(self.starts[block] + id as usize - 1));
        roots.sort_by_key(|&root| self.firsts[root]);
        self.parents[roots[1]] = roots[0];
    }

    /// Numbers the objects from 1, as they first appear in C order.
    pub fn number(mut self) -> Numbering {
        let all = 0..self.firsts.len();
        let mut roots =
            Vec::from_iter(all.clone().filter(|&at| self.parents[at] == at && self.firsts[at] != NOWHERE));
        roots.sort_unstable_by_key(|&root| self.firsts[root]);
        let mut ids = vec![0; all.len()];
        roots.iter().zip(1..).for_each(|(&root, id)| ids[root] = id);
        all.for_each(|object| ids[object] = ids[self.root(object)]);
        Numbering { starts: self.starts, ids, count: roots.len() as u64 }
    }
}

impl Numbering {
    pub fn id(&self, block: usize, own: u32) -> u64 {
        if own == 0 { 0 } else { self.ids[self.starts[block] + own as usize - 1] }
    }
}

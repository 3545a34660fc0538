//! Joins objects across block borders, and gives them their final ids.

use std::collections::BTreeSet;

use super::block_labels::{BlockLabels, HALO_ONLY};
use crate::base::{Dims, Region};
use crate::ops::Tiling;

/// Returns the pairs of objects, one from each block, that are parts of the same object.
///
/// That is the case if each block gave one label to the same two adjacent pixels, one on each side of the
/// border. Diagonal pixels are adjacent.
pub(super) fn matching_objects(
    tiling: &Tiling,
    (a, ours): (usize, &BlockLabels),
    (b, theirs): (usize, &BlockLabels),
) -> BTreeSet<(u32, u32)> {
    let (mut pairs, reach) = (BTreeSet::new(), tiling.stitching_halo());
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

/// A union-find over the objects of all blocks.
pub(super) struct ObjectSets {
    /// For each block, the index of its first object.
    starts: Vec<usize>,
    first_pixels: Vec<u64>,
    /// Each set is a tree whose root has the earliest first pixel.
    parents: Vec<usize>,
}

/// The final id of each block's objects.
pub(super) struct Numbering {
    starts: Vec<usize>,
    ids: Vec<u64>,
    pub count: u64,
}

impl ObjectSets {
    /// Takes the first pixels of each block's objects.
    pub fn new(blocks: Vec<Vec<u64>>) -> Self {
        let starts = blocks
            .iter()
            .scan(0, |next, first_pixels| Some(std::mem::replace(next, *next + first_pixels.len())))
            .collect();
        let first_pixels = blocks.concat();
        Self { starts, parents: (0..first_pixels.len()).collect(), first_pixels }
    }

    fn root(&mut self, mut object: usize) -> usize {
        while self.parents[object] != object {
            self.parents[object] = self.parents[self.parents[object]];
            object = self.parents[object];
        }
        object
    }

    /// Merges two objects, each given as its block and its number in that block.
    pub fn join(&mut self, objects: [(usize, u32); 2]) {
        let mut roots = objects.map(|(block, id)| self.root(self.starts[block] + id as usize - 1));
        roots.sort_by_key(|&root| self.first_pixels[root]);
        self.parents[roots[1]] = roots[0];
    }

    /// Numbers the objects from 1, as they first appear in C order.
    ///
    /// If `sizes` has the pixels of each block's objects, those that are smaller than `min_size` in all get 0.
    pub fn number(mut self, mut sizes: Vec<u64>, min_size: u64) -> Numbering {
        let all = 0..self.first_pixels.len();
        for object in 0..sizes.len() {
            let size = std::mem::take(&mut sizes[object]);
            sizes[self.root(object)] += size;
        }
        let is_numbered = |&at: &usize| {
            self.parents[at] == at
                && self.first_pixels[at] != HALO_ONLY
                && sizes.get(at).is_none_or(|&size| size >= min_size)
        };
        let mut roots = Vec::from_iter(all.clone().filter(is_numbered));
        roots.sort_unstable_by_key(|&root| self.first_pixels[root]);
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

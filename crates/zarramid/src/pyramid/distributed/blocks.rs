//! An array cut into blocks of any lengths.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::base::{Dims, Region};

/// The blocks of a source, numbered in C order. Some may be empty.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct SourceBlocks {
    /// For each axis, where each block starts, and where the last ends.
    edges: Vec<Vec<usize>>,
    /// The greatest length of a block on each axis.
    pub largest: Dims,
}

impl SourceBlocks {
    fn new(edges: Vec<Vec<usize>>) -> Self {
        let longest = |edges: &Vec<usize>| edges.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0);
        Self { largest: edges.iter().map(longest).collect(), edges }
    }

    pub fn of_lengths<L: IntoIterator<Item = usize>>(axes: impl IntoIterator<Item = L>) -> Self {
        let edges = |lengths: L| {
            let mut edges = vec![0];
            lengths.into_iter().for_each(|length| edges.push(edges[edges.len() - 1] + length));
            edges
        };
        Self::new(axes.into_iter().map(edges).collect())
    }

    pub fn regular(shape: &[usize], block: &[usize]) -> Self {
        let edges = |(&length, &block)| (0..length).step_by(block).chain([length]).collect();
        Self::new(shape.iter().zip(block).map(edges).collect())
    }

    pub fn shape(&self) -> Dims {
        self.edges.iter().map(|edges| edges[edges.len() - 1]).collect()
    }

    fn all_indices(&self) -> Region {
        self.edges.iter().map(|edges| 0..edges.len() - 1).collect()
    }

    pub fn index(&self, number: usize) -> Dims {
        self.all_indices().nth(number)
    }

    pub fn region(&self, number: usize) -> Region {
        self.edges.iter().zip(self.index(number)).map(|(edges, at)| edges[at]..edges[at + 1]).collect()
    }

    fn index_ranges(&self, region: &Region) -> Region {
        let span = |(edges, range): (&Vec<usize>, Range<usize>)| {
            edges.partition_point(|&edge| edge <= range.start) - 1
                ..edges.partition_point(|&edge| edge < range.end)
        };
        self.edges.iter().zip(region.ranges()).map(span).collect()
    }

    /// Returns the numbers of the blocks that hold any pixel of `region`.
    pub fn touching(&self, region: &Region) -> impl Iterator<Item = usize> {
        let all = self.all_indices();
        let numbers = self.index_ranges(region).indices().map(move |index| all.position(&index));
        numbers.filter(|&number| !self.region(number).is_empty())
    }

    /// Returns the number of the block that holds all of `region`, if one does.
    pub fn containing(&self, region: &Region) -> Option<usize> {
        let index_ranges = self.index_ranges(region);
        (index_ranges.volume() == 1).then(|| self.all_indices().position(&index_ranges.start))
    }
}

/// The part of a source that one [`Task`](super::Task) takes. Its axes are in the source's own order.
pub struct Block {
    /// The block's index on each axis, in the grid of blocks.
    pub index: Vec<usize>,
    /// The pixels of the source that the block covers.
    pub region: Region,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn empty_blocks_keep_their_number_and_hold_nothing() {
        let blocks = SourceBlocks::of_lengths([vec![0, 2, 0, 3, 0]]);
        assert_eq!(Vec::from_iter(blocks.touching(&Region::whole(&[5]))), [1, 3]);
        assert_eq!(blocks.containing(&Region::new(&[2], &[3])), Some(3));
        assert_eq!(blocks.containing(&Region::new(&[1], &[2])), None);
    }
}

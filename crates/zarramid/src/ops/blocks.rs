//! Cutting an array into blocks of whole chunks.

use std::ops::Range;

use crate::base::{Dims, Grid, Region, Result, positive, refuse, volume};
use crate::formats::SourceInfo;

/// Regions that cover an array exactly once, along the borders of its chunks, in C order.
///
/// Each region is computed on demand, so the number of blocks costs neither time nor memory.
#[derive(Debug, Clone)]
pub struct Blocks {
    /// The cells of this grid are distributed over the `len` blocks.
    grid: Grid,
    len: usize,
}

impl Blocks {
    /// Divides an array into `count` blocks of whole `chunks`, or one per chunk if there are fewer chunks.
    pub(crate) fn counted(shape: &[usize], chunks: &[usize], count: usize) -> Result<Self> {
        let each = Self::of_cells(Grid::new(shape, chunks));
        Ok(Self { len: each.len.min(positive("count", count)?), ..each })
    }

    /// Divides an array into blocks of shape `block`, rounded up to whole `chunks`.
    pub(crate) fn shaped(shape: &[usize], chunks: &[usize], block: &[usize]) -> Result<Self> {
        if block.len() != shape.len() || block.contains(&0) {
            refuse!(
                "blocks of shape {block:?} can't cover an array of shape {shape:?}. \
                 Give one length of at least 1 per axis"
            );
        }
        let rounded =
            block.iter().zip(chunks).map(|(&length, &chunk)| length.div_ceil(chunk).saturating_mul(chunk));
        Ok(Self::of_cells(Grid::new(shape, &rounded.collect::<Dims>())))
    }

    fn of_cells(grid: Grid) -> Self {
        Self { len: grid.cells().volume(), grid }
    }

    /// The number of blocks.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no blocks, as for an array without pixels.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Returns the region of block `index`, or `None` if there is no such block.
    pub fn get(&self, index: usize) -> Option<Region> {
        if index >= self.len {
            return None;
        }
        let (mut index, mut count) = (index, self.len);
        let cut = |&cells: &usize| {
            if count <= cells {
                let range = nth_part(index, count, cells);
                (index, count) = (0, 1);
                return range;
            }
            // This axis has fewer cells than blocks, so each cell gets several blocks and later axes split
            // it.
            let cell = (((index as u128 + 1) * cells as u128 - 1) / count as u128) as usize;
            let blocks = nth_part(cell, cells, count);
            (index, count) = (index - blocks.start, blocks.len());
            cell..cell + 1
        };
        Some(self.grid.covered_by(&self.grid.cells().shape.iter().map(cut).collect()))
    }
}

fn nth_part(nth: usize, parts: usize, total: usize) -> Range<usize> {
    let border = |n: usize| (n as u128 * total as u128 / parts as u128) as usize;
    border(nth)..border(nth + 1)
}

/// Returns the largest shape of whole `chunks` that fits in `bytes`, or one chunk. The last axes grow first.
pub(crate) fn shape_within(info: &SourceInfo, chunks: &[usize], bytes: usize) -> Dims {
    let mut shape: Dims = chunks.iter().zip(&info.shape).map(|(&chunk, &n)| chunk.min(n).max(1)).collect();
    for axis in (0..shape.len()).rev() {
        let times = (bytes / info.dtype.size() / volume(&shape)).max(1);
        shape[axis] = (shape[axis] * times).min(info.shape[axis]).max(1);
    }
    shape
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_count_covers_each_pixel_once() {
        let whole = Region::whole(&[5, 7, 4]);
        for count in 1..30 {
            let blocks = Blocks::counted(whole.shape(), &[2, 2, 3], count).unwrap();
            assert_eq!(blocks.len(), count.min(3 * 4 * 2));
            let regions: Vec<_> = (0..).map_while(|index| blocks.get(index)).collect();
            assert!(!regions.iter().any(Region::is_empty));
            let mut pixels: Vec<_> = regions.into_iter().flat_map(Region::indices).collect();
            pixels.sort();
            assert!(pixels.into_iter().eq(whole.clone().indices()));
        }
    }
}

//! Regular grids over an array.

use std::ops::Range;

use super::dims::{Dims, zip_with};
use super::region::Region;

/// An array of `shape`, divided into equal cells from index 0 on. Cells at the far edges are clipped.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Grid {
    pub shape: Dims,
    pub cell: Dims,
}

impl Grid {
    pub fn new(shape: &[usize], cell: &[usize]) -> Self {
        debug_assert!(shape.len() == cell.len() && !cell.contains(&0));
        Self { shape: shape.into(), cell: cell.into() }
    }

    pub fn cells(&self) -> Region {
        Region::whole(&zip_with(&self.shape, &self.cell, usize::div_ceil))
    }

    /// The indices of the cells that hold any pixel of `region`.
    pub fn touching(&self, region: &Region) -> Region {
        region.coarsened(&self.cell)
    }

    /// The indices of the cells whose first pixel lies in `region`.
    pub fn starting_in(&self, region: &Region) -> Region {
        let cells = region.ranges().zip(&self.cell);
        cells.map(|(range, &cell)| range.start.div_ceil(cell)..range.end.div_ceil(cell)).collect()
    }

    /// The indices of the cells that lie wholly in `region`.
    pub fn within(&self, region: &Region) -> Region {
        let whole = |((range, &cell), &length): ((Range<usize>, &usize), &usize)| {
            let end = if range.end == length { length.div_ceil(cell) } else { range.end / cell };
            range.start.div_ceil(cell)..end
        };
        region.ranges().zip(&self.cell).zip(&self.shape).map(whole).collect()
    }

    /// The pixels of the cells at `indices`.
    pub fn covered_by(&self, indices: &Region) -> Region {
        indices.refined(&self.cell, &self.shape)
    }

    /// The pixels of one cell.
    pub fn region(&self, index: &[usize]) -> Region {
        let axes = index.iter().zip(&self.cell).zip(&self.shape);
        axes.map(|((&at, &cell), &length)| at * cell..length.min((at * cell).saturating_add(cell))).collect()
    }

    /// Splits `region` along the borders of the cells.
    pub fn split(self, region: Region) -> impl Iterator<Item = Region> + Send {
        self.touching(&region).indices().map(move |index| self.region(&index).intersect(&region))
    }
}

/// The lengths of a source's blocks, for each of its axes.
pub type BlockLengths = Vec<Vec<usize>>;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edge_cells_are_cut_short() {
        let grid = Grid::new(&[10, 7], &[4, 4]);
        assert_eq!(grid.cells(), Region::whole(&[3, 2]));
        assert_eq!(grid.region(&[2, 1]), Region::new(&[8, 4], &[2, 3]));
    }

    #[test]
    fn a_cell_may_be_touched_without_starting_in_a_region() {
        let (grid, region) = (Grid::new(&[10], &[4]), Region::new(&[3], &[3]));
        assert_eq!(grid.touching(&region), Region::new(&[0], &[2]));
        assert_eq!(grid.starting_in(&region), Region::new(&[1], &[1]));
        assert!(grid.within(&region).is_empty());
        assert_eq!(grid.within(&Region::new(&[3], &[7])), Region::new(&[1], &[2]));
    }
}

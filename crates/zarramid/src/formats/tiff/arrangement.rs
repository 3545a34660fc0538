//! Maps between an image's axes and the rows, columns and samples of its pages.

use super::structure::Page;
use crate::base::{Dims, Grid, Region};
use crate::zarr::AxisName;

/// An image, seen as a grid of equal pages.
#[derive(Debug, Clone)]
pub(super) struct Arrangement {
    /// The image's shape, as a grid with one page in each cell. Planes are numbered in C order.
    pub planes: Grid,
    /// The image's axes along which a page's rows, columns and samples run.
    along: [Option<usize>; 3],
}

impl Arrangement {
    /// Stacks pages along `stack`, slowest axis first. `names` names their rows, columns and samples.
    ///
    /// Axes of length 1 are dropped, except y and x. Samples merge into a stack axis of the same name,
    /// so two RGB pages are six channels. Also returns the names of the image's axes.
    pub fn new(page: &Page, stack: &[(AxisName, usize)], names: [AxisName; 3]) -> (Self, Vec<AxisName>) {
        let extent = [page.frame.height, page.frame.width, page.frame.samples];
        let (mut axes, mut shape): (Vec<_>, Dims) = stack.iter().copied().filter(|&(_, len)| len > 1).unzip();
        let mut cell = Dims::from_elem(1, shape.len());
        let mut along = [None; 3];
        for &page_axis in Self::stored_order(page) {
            let axis = axes.iter().position(|&name| name == names[page_axis]).unwrap_or_else(|| {
                axes.push(names[page_axis]);
                shape.push(1);
                cell.push(1);
                axes.len() - 1
            });
            shape[axis] *= extent[page_axis];
            cell[axis] = extent[page_axis];
            along[page_axis] = Some(axis);
        }
        // A writer may drop a y or x of length 1, and store other axes as rows and columns.
        for name in [AxisName::Y, AxisName::X] {
            if !axes.contains(&name) {
                axes.push(name);
                shape.push(1);
                cell.push(1);
            }
        }
        (Self { planes: Grid::new(&shape, &cell), along }, axes)
    }

    /// Returns a page's axes, slowest first: 0 is rows, 1 is columns and 2 is samples.
    pub fn stored_order(page: &Page) -> &'static [usize] {
        match (page.frame.samples, page.planar) {
            (1, _) => &[0, 1],
            (_, true) => &[2, 0, 1],
            (_, false) => &[0, 1, 2],
        }
    }

    /// Returns the page axis, if any, for each axis of the image.
    pub fn page_axes(&self) -> impl Iterator<Item = Option<usize>> {
        (0..self.planes.shape.len()).map(|axis| self.along.iter().position(|&along| along == Some(axis)))
    }

    /// Maps a region that is relative to its plane to rows, columns and samples.
    pub fn in_page(&self, region: &Region) -> Region {
        let range = |axis: usize| region.start[axis]..region.start[axis] + region.shape[axis];
        self.along.iter().map(|axis| axis.map_or(0..1, range)).collect()
    }

    /// Maps a piece of the page that holds `plane` to a region of the image.
    pub fn in_image(&self, piece: &Region, plane: &Region) -> Region {
        let mut region = plane.clone();
        for (&axis, range) in self.along.iter().zip(piece.ranges()) {
            if let Some(axis) = axis {
                region.start[axis] += range.start;
                region.shape[axis] = range.len();
            }
        }
        region
    }
}

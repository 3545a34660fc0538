//! Pixels to be written into level 0.

use crate::base::{DType, Dims, Error, ErrorKind, Region, Result, Slice, View, ViewMut, selected, spanned};
use crate::storage::Location;

/// Pixels, and the evenly spaced positions in level 0 that they go to.
pub(super) struct Patch<'a> {
    pub slices: Vec<Slice>,
    /// The bounding box of those positions.
    pub region: Region,
    pub pixels: View<'a>,
}

impl<'a> Patch<'a> {
    pub fn new(region: Region, pixels: View<'a>) -> Self {
        Self { slices: region.ranges().map(Slice::from).collect(), region, pixels }
    }

    /// Splits `pixels` into the fewest patches that each have a pixel in every chunk that their box touches.
    pub fn split(slices: &[Slice], pixels: &View<'a>, chunks: &[usize]) -> Vec<Self> {
        let borders = |(slice, &chunk): (&Slice, &usize)| {
            if slice.step > chunk { slice.borders(chunk) } else { vec![0, slice.count] }
        };
        let borders = Vec::from_iter(slices.iter().zip(chunks).map(borders));
        let counts: Dims = borders.iter().map(|borders| borders.len() - 1).collect();
        let patch = |index: Dims| {
            let part: Region = index.iter().zip(&borders).map(|(&n, at)| at[n]..at[n + 1]).collect();
            let region = spanned(slices, &part);
            let slice =
                |axis: usize| Slice { start: region.start[axis], count: part.shape[axis], ..slices[axis] };
            Self { slices: (0..slices.len()).map(slice).collect(), pixels: pixels.part(&part), region }
        };
        Region::whole(&counts).indices().map(patch).collect()
    }

    /// Whether the patch has every pixel of its bounding box.
    pub fn is_dense(&self) -> bool {
        *self.pixels.shape() == *self.region.shape
    }

    /// Returns the patch's pixels in `region`, if it has all of them.
    pub fn covering(&self, region: &Region) -> Option<View<'a>> {
        let part = selected(&self.slices, region);
        (part.shape == region.shape).then(|| self.pixels.part(&part))
    }

    /// Copies the patch's pixels in the region `chunk` into `target`, which holds that region.
    pub fn copy_into(&self, chunk: &Region, target: &mut ViewMut) {
        let part = selected(&self.slices, chunk);
        let steps: Dims = self.slices.iter().map(|slice| slice.step).collect();
        let places = spanned(&self.slices, &part).relative_to(chunk);
        target.part(&places).stepped(&steps).copy_from(&self.pixels.part(&part));
    }
}

/// Checks that `pixels` have the image's type, `dtype`.
pub(super) fn check_type(image: &Location, dtype: DType, pixels: &View) -> Result<()> {
    let given = pixels.dtype();
    if given == dtype {
        return Ok(());
    }
    let problem = format!("the image holds {dtype}, but these pixels are {given}. Convert them first");
    Err(Error::new(ErrorKind::Type, problem).at(image))
}

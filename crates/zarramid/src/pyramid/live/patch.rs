//! Pixels on their way into level 0.

use crate::base::{DType, Dims, Error, ErrorKind, Region, Result, View, ViewMut};
use crate::ops::{Slice, selected, spanned};
use crate::storage::Location;

/// Pixels, and the evenly spaced places that they go to.
pub(super) struct Patch<'a> {
    pub slices: Vec<Slice>,
    /// The box that holds those places.
    pub region: Region,
    pub pixels: View<'a>,
}

impl<'a> Patch<'a> {
    pub fn new(region: Region, pixels: View<'a>) -> Self {
        Self { slices: region.ranges().map(Slice::from).collect(), region, pixels }
    }

    /// `pixels` in as few patches as it takes for each to have a pixel in every chunk that its box touches.
    pub fn cut(slices: &[Slice], pixels: &View<'a>, chunks: &[usize]) -> Vec<Self> {
        let borders = |(slice, &chunk): (&Slice, &usize)| {
            if slice.step > chunk { slice.borders(chunk) } else { vec![0, slice.count] }
        };
        let borders = Vec::from_iter(slices.iter().zip(chunks).map(borders));
        let counts: Dims = borders.iter().map(|borders| borders.len() - 1).collect();
        let patch = |index: Dims| {
            let part: Region = index.iter().zip(&borders).map(|(&n, at)| at[n]..at[n + 1]).collect();
            let region = spanned(slices, &part);
            let own =
                |axis: usize| Slice { start: region.start[axis], count: part.shape[axis], ..slices[axis] };
            Self { slices: (0..slices.len()).map(own).collect(), pixels: pixels.part(&part), region }
        };
        Region::whole(&counts).indices().map(patch).collect()
    }

    /// Whether it has every pixel of its box.
    pub fn is_dense(&self) -> bool {
        *self.pixels.shape() == *self.region.shape
    }

    /// Its pixels for `region`, if it has every one of them.
    pub fn covering(&self, region: &Region) -> Option<View<'a>> {
        let part = selected(&self.slices, region);
        (part.shape == region.shape).then(|| self.pixels.part(&part))
    }

    /// Copies the pixels that it has for `chunk` into `target`, which stands for that region.
    pub fn copy_into(&self, chunk: &Region, target: &mut ViewMut) {
        let part = selected(&self.slices, chunk);
        let steps: Dims = self.slices.iter().map(|slice| slice.step).collect();
        let places = spanned(&self.slices, &part).relative_to(chunk);
        target.part(&places).stepped(&steps).copy_from(&self.pixels.part(&part));
    }
}

/// Refuses `pixels` unless they are of the image's `own` type.
pub(super) fn check_type(image: &Location, own: DType, pixels: &View) -> Result<()> {
    if pixels.dtype() == own {
        return Ok(());
    }
    let problem = format!("it holds {own}, but these pixels are {}. Convert them first", pixels.dtype());
    Err(Error::new(ErrorKind::Type, problem).at(image))
}

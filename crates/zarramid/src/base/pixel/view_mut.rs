//! Pixels to write to.
//!
//! The parts of an array interleave in memory, so threads can't hold them as `&mut [u8]`. A
//! [`ViewMut`] therefore borrows exactly its own pixels, and nothing between them.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;

use super::dtype::DType;
use super::view::{Strides, dense_strides, distance};
use crate::base::grid::{Dims, Region, volume};

/// Little-endian pixels of an array in C order, or of a part of one.
pub(crate) struct ViewMut<'a> {
    first: *mut u8,
    pixel: usize,
    shape: Dims,
    strides: Strides,
    borrowed: PhantomData<&'a mut [u8]>,
}

// SAFETY: it stands for an exclusive borrow of plain bytes.
unsafe impl Send for ViewMut<'_> {}

impl<'a> ViewMut<'a> {
    pub fn dense(bytes: &'a mut [u8], dtype: DType, shape: &[usize]) -> Self {
        assert!(volume(shape).saturating_mul(dtype.size()) <= bytes.len(), "the pixels must fit");
        Self::over(bytes, dtype, shape, shape)
    }

    /// The bytes of a dense array of `shape` from the first to the last pixel of `region`.
    pub fn span(shape: &[usize], dtype: DType, region: &Region) -> Range<usize> {
        let strides = dense_strides(shape, dtype.size());
        let last: Dims = region.ranges().map(|range| range.end - 1).collect();
        distance(&region.start, &strides) as usize..distance(&last, &strides) as usize + dtype.size()
    }

    /// `region` of a dense array of `shape`, of which only its [`span`](Self::span) is in memory.
    pub fn in_span(span: &'a mut [u8], shape: &[usize], dtype: DType, region: &Region) -> Self {
        assert!(region.is_within(shape) && Self::span(shape, dtype, region).len() <= span.len());
        Self::over(span, dtype, shape, &region.shape)
    }

    fn over(bytes: &'a mut [u8], dtype: DType, whole: &[usize], shape: &[usize]) -> Self {
        let (pixel, strides) = (dtype.size(), dense_strides(whole, dtype.size()));
        Self { first: bytes.as_mut_ptr(), pixel, shape: shape.into(), strides, borrowed: PhantomData }
    }

    /// The part that `region` covers.
    pub fn part(&mut self, region: &Region) -> ViewMut<'_> {
        self.alias(region)
    }

    /// Every `steps`th pixel, from the first on.
    pub fn stepped(mut self, steps: &[usize]) -> Self {
        for ((length, stride), &step) in self.shape.iter_mut().zip(&mut self.strides).zip(steps) {
            *stride *= step.min(*length) as isize;
            *length = length.div_ceil(step);
        }
        self
    }

    /// Cuts the view into parts that different threads can fill. `borders` has, for each axis, the
    /// ascending indices at which parts meet, with both ends.
    pub fn into_parts(self, borders: Vec<Vec<usize>>) -> impl Iterator<Item = (Region, Self)> + Send {
        assert!(borders.iter().all(|borders| borders.is_sorted()), "parts must not overlap");
        let counts: Dims = borders.iter().map(|borders| borders.len() - 1).collect();
        Region::whole(&counts).indices().map(move |index| {
            let region: Region = index.iter().zip(&borders).map(|(&n, at)| at[n]..at[n + 1]).collect();
            let part = self.alias(&region);
            (region, part)
        })
    }

    /// A second borrow of some pixels. Callers see to it that only one of the two is used.
    fn alias(&self, region: &Region) -> Self {
        assert!(region.is_within(&self.shape), "{region} must lie within {:?}", self.shape);
        let first = self.first.wrapping_offset(distance(&region.start, &self.strides));
        Self { first, shape: region.shape.clone(), strides: self.strides.clone(), ..*self }
    }

    pub(super) fn pixel(&self) -> usize {
        self.pixel
    }

    pub(super) fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub(super) fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// The `len` bytes that start `offset` bytes after the first pixel.
    ///
    /// # Safety
    /// All of them must belong to this view's pixels.
    #[inline(always)]
    pub(super) unsafe fn run(&mut self, offset: usize, len: usize) -> &mut [u8] {
        // SAFETY: this view borrows its pixels exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.first.add(offset), len) }
    }
}

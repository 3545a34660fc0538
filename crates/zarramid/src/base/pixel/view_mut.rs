//! Mutable strided views of pixels.
//!
//! The parts of an array interleave in memory, so threads can't hold them as `&mut [u8]`. A
//! [`ViewMut`] therefore borrows exactly its own pixels, and nothing between them.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;

use super::dtype::DType;
use super::view::{Strides, byte_offset, dense_strides};
use crate::base::grid::{Dims, Region, volume};

/// A mutable view of a little-endian array in C order, or of a part of one.
pub(crate) struct ViewMut<'a> {
    first: *mut u8,
    pixel_size: usize,
    shape: Dims,
    strides: Strides,
    borrowed: PhantomData<&'a mut [u8]>,
}

// SAFETY: a `ViewMut` is an exclusive borrow of plain bytes.
unsafe impl Send for ViewMut<'_> {}

impl<'a> ViewMut<'a> {
    pub fn dense(bytes: &'a mut [u8], dtype: DType, shape: &[usize]) -> Self {
        assert!(volume(shape).saturating_mul(dtype.size()) <= bytes.len(), "the pixels must fit");
        Self::from_bytes(bytes, dtype, shape, shape)
    }

    /// Returns the byte range from the first to the last pixel of `region` in a dense array of `shape`.
    pub fn span(shape: &[usize], dtype: DType, region: &Region) -> Range<usize> {
        let strides = dense_strides(shape, dtype.size());
        let last: Dims = region.ranges().map(|range| range.end - 1).collect();
        byte_offset(&region.start, &strides) as usize..byte_offset(&last, &strides) as usize + dtype.size()
    }

    /// Creates a view of `region` in a dense array of `shape`, given only the bytes of its
    /// [`span`](Self::span).
    pub fn in_span(span: &'a mut [u8], shape: &[usize], dtype: DType, region: &Region) -> Self {
        assert!(region.is_within(shape) && Self::span(shape, dtype, region).len() <= span.len());
        Self::from_bytes(span, dtype, shape, &region.shape)
    }

    fn from_bytes(bytes: &'a mut [u8], dtype: DType, whole: &[usize], shape: &[usize]) -> Self {
        let (pixel_size, strides) = (dtype.size(), dense_strides(whole, dtype.size()));
        Self { first: bytes.as_mut_ptr(), pixel_size, shape: shape.into(), strides, borrowed: PhantomData }
    }

    pub fn part(&mut self, region: &Region) -> ViewMut<'_> {
        self.alias(region)
    }

    /// Keeps every `steps[axis]`th pixel along each axis, starting with the first.
    pub fn stepped(mut self, steps: &[usize]) -> Self {
        for ((length, stride), &step) in self.shape.iter_mut().zip(&mut self.strides).zip(steps) {
            *stride *= step.min(*length) as isize;
            *length = length.div_ceil(step);
        }
        self
    }

    /// Splits the view into parts that different threads can fill. `borders` lists, for each axis, the
    /// ascending indices to split at, including both ends.
    pub fn into_parts(self, borders: Vec<Vec<usize>>) -> impl Iterator<Item = (Region, Self)> + Send {
        assert!(borders.iter().all(|borders| borders.is_sorted()), "parts must not overlap");
        let counts: Dims = borders.iter().map(|borders| borders.len() - 1).collect();
        Region::whole(&counts).indices().map(move |index| {
            let region: Region = index.iter().zip(&borders).map(|(&n, at)| at[n]..at[n + 1]).collect();
            let part = self.alias(&region);
            (region, part)
        })
    }

    /// Returns an aliasing view of `region`. Callers must use only one of the two views for those pixels.
    fn alias(&self, region: &Region) -> Self {
        assert!(region.is_within(&self.shape), "{region} must lie within {:?}", self.shape);
        let first = self.first.wrapping_offset(byte_offset(&region.start, &self.strides));
        Self { first, shape: region.shape.clone(), strides: self.strides.clone(), ..*self }
    }

    pub(super) fn pixel_size(&self) -> usize {
        self.pixel_size
    }

    pub(super) fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub(super) fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// Returns the `len` bytes that start `offset` bytes after the first pixel.
    ///
    /// # Safety
    /// All of them must belong to this view's pixels.
    #[inline(always)]
    pub(super) unsafe fn run(&mut self, offset: usize, len: usize) -> &mut [u8] {
        // SAFETY: this view borrows its pixels exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.first.add(offset), len) }
    }
}

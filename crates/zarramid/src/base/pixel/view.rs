//! Read-only strided views of pixels.

use smallvec::SmallVec;

use super::dtype::{ByteOrder, DType};
use crate::base::error::{Result, refuse};
use crate::base::grid::{Dims, Region, permuted, volume};

pub(super) type Strides = SmallVec<[isize; 5]>;

/// A borrowed n-dimensional block of pixels, with any strides and either byte order.
#[derive(Debug, Clone)]
pub struct View<'a> {
    pub(super) bytes: &'a [u8],
    /// The position of the first pixel in `bytes`.
    pub(super) offset: usize,
    pub(super) shape: Dims,
    /// Bytes from one index to the next, per axis.
    pub(super) strides: Strides,
    pub(super) dtype: DType,
    pub(super) order: ByteOrder,
}

pub(super) fn dense_strides(shape: &[usize], pixel_size: usize) -> Strides {
    (1..=shape.len()).map(|axis| volume(&shape[axis..]).saturating_mul(pixel_size) as isize).collect()
}

/// Returns the offset in bytes from the first pixel to the pixel at `index`.
pub(super) fn byte_offset(index: &[usize], strides: &[isize]) -> isize {
    index.iter().zip(strides).map(|(&at, &stride)| at as isize * stride).sum()
}

impl<'a> View<'a> {
    /// Creates a view of little-endian pixels in C order.
    pub fn new(bytes: &'a [u8], dtype: DType, shape: &[usize]) -> Result<Self> {
        if volume(shape).saturating_mul(dtype.size()) != bytes.len() {
            refuse!(
                "{} bytes are not {dtype} pixels of shape {shape:?}. Check the shape and type",
                bytes.len()
            );
        }
        Ok(Self::dense(bytes, dtype, shape))
    }

    /// Creates a view that starts at byte `offset`. `strides` are in bytes, and may be zero or negative.
    pub fn strided(
        bytes: &'a [u8],
        offset: usize,
        dtype: DType,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        let extreme_offset = |pick: fn(i128, i128) -> i128| {
            let spans = shape.iter().zip(strides).map(|(&n, &stride)| (n as i128 - 1) * stride as i128);
            spans.fold(offset as i128, |end, span| end.saturating_add(pick(span, 0)))
        };
        let inside = extreme_offset(i128::min) >= 0
            && extreme_offset(i128::max) <= bytes.len() as i128 - dtype.size() as i128;
        if shape.len() != strides.len() || !(inside || shape.contains(&0)) {
            refuse!(
                "shape {shape:?} with strides {strides:?} does not fit in {} bytes. \
                 Check the strides and offset",
                bytes.len()
            );
        }
        Ok(Self {
            bytes,
            offset,
            shape: shape.into(),
            strides: strides.into(),
            dtype,
            order: ByteOrder::Little,
        })
    }

    /// Reinterprets the pixels as having the given byte order.
    pub fn with_byte_order(self, order: ByteOrder) -> Self {
        Self { order: if self.dtype.size() == 1 { ByteOrder::Little } else { order }, ..self }
    }

    /// Like [`View::new`], for callers that know that `bytes` is long enough.
    pub(crate) fn dense(bytes: &'a [u8], dtype: DType, shape: &[usize]) -> Self {
        debug_assert!(volume(shape) * dtype.size() <= bytes.len());
        let strides = dense_strides(shape, dtype.size());
        Self { bytes, offset: 0, shape: shape.into(), strides, dtype, order: ByteOrder::Little }
    }

    pub(super) fn repeated(pixel: &'a [u8], dtype: DType, shape: &[usize]) -> Self {
        Self {
            shape: shape.into(),
            strides: Strides::from_elem(0, shape.len()),
            ..Self::dense(pixel, dtype, &[])
        }
    }

    /// The length on each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The pixel type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Returns the subview at `region`, which is relative to this view's first pixel.
    pub(crate) fn part(&self, region: &Region) -> Self {
        debug_assert!(region.ranges().zip(&self.shape).all(|(range, &n)| range.end <= n));
        let offset = self.offset.wrapping_add_signed(byte_offset(&region.start, &self.strides));
        Self { offset, shape: region.shape.clone(), strides: self.strides.clone(), ..*self }
    }

    /// Keeps every `steps[axis]`th pixel along each axis, starting with the first.
    pub(crate) fn stepped(&self, steps: &[usize]) -> Self {
        let axes = || self.shape.iter().zip(steps);
        let shape = axes().map(|(&n, &step)| n.div_ceil(step)).collect();
        let strides = axes().zip(&self.strides).map(|((&n, &step), &stride)| stride * step.min(n) as isize);
        Self { shape, strides: strides.collect(), ..*self }
    }

    /// Reorders the axes so that axis `i` is the old axis `order[i]`. An omitted axis is fixed at index 0.
    pub(crate) fn permuted(&self, order: &[usize]) -> Self {
        Self { shape: permuted(&self.shape, order), strides: permuted(&self.strides, order), ..*self }
    }

    pub(crate) fn with_axis(mut self, axis: usize) -> Self {
        self.shape.insert(axis, 1);
        self.strides.insert(axis, 0);
        self
    }

    /// Returns the axis with the smallest stride, or `None` if the view only repeats one pixel.
    pub(crate) fn fastest_axis(&self) -> Option<usize> {
        let moving = (0..self.shape.len()).filter(|&axis| self.shape[axis] > 1 && self.strides[axis] != 0);
        moving.min_by_key(|&axis| self.strides[axis].unsigned_abs())
    }

    /// Whether kernels can read the view in place: its rows are contiguous, aligned and little-endian.
    ///
    /// A view of bools is never plain, since any non-zero byte may stand for true.
    pub(crate) fn is_plain(&self) -> bool {
        let size = self.dtype.size();
        let axes = || self.shape.iter().zip(&self.strides);
        self.order == ByteOrder::Little
            && self.dtype != DType::Bool
            && (self.bytes.as_ptr().addr() + self.offset).is_multiple_of(size)
            && axes().all(|(&n, &stride)| n == 1 || stride % size as isize == 0)
            && axes().next_back().is_none_or(|(&n, &stride)| n == 1 || stride == size as isize)
    }

    /// Returns the rows of a plain view, starting at the pixel `index`.
    pub(crate) fn rows_at(&self, index: &[usize]) -> Rows<'a> {
        let stride = self.strides.iter().rev().nth(1).copied().unwrap_or(0);
        Rows {
            bytes: self.bytes,
            first: self.offset.wrapping_add_signed(byte_offset(index, &self.strides)),
            stride,
        }
    }

    /// Iterates over the bytes of a plain view in C order, in the longest possible contiguous runs.
    pub(crate) fn runs(&self) -> impl Iterator<Item = &'a [u8]> {
        debug_assert!(self.is_plain());
        let (mut outer, mut len) = (self.shape.len(), self.dtype.size());
        while outer > 0 && (self.shape[outer - 1] == 1 || self.strides[outer - 1] == len as isize) {
            outer -= 1;
            len *= self.shape[outer];
        }
        let bytes = self.bytes;
        offsets(self.offset, &self.shape[..outer], &self.strides[..outer]).map(move |at| &bytes[at..at + len])
    }

    /// Whether every pixel of a plain view has exactly these bytes.
    pub(crate) fn holds_only(&self, pixel: &[u8]) -> bool {
        // A run is uniform if it equals itself shifted by one pixel.
        let size = pixel.len();
        self.runs().all(|run| run[..size] == *pixel && run[size..] == run[..run.len() - size])
    }
}

/// The rows of one plane of a plain view.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    bytes: &'a [u8],
    first: usize,
    stride: isize,
}

impl<'a> Rows<'a> {
    #[inline(always)]
    pub fn get<T: bytemuck::Pod>(&self, row: usize, width: usize) -> &'a [T] {
        let at = self.first.wrapping_add_signed(row as isize * self.stride);
        bytemuck::cast_slice(&self.bytes[at..at + width * size_of::<T>()])
    }
}

/// Iterates over the byte offset of every index of `shape`, in C order.
pub(super) fn offsets(
    first: usize,
    shape: &[usize],
    strides: &[isize],
) -> impl Iterator<Item = usize> + use<> {
    let (&inner, outer) = shape.split_last().unwrap_or((&1, &[]));
    let (step, strides) = (strides.last().copied().unwrap_or(0), Strides::from(strides));
    Region::whole(outer).indices().flat_map(move |index| {
        let start = first.wrapping_add_signed(byte_offset(&index, &strides));
        (0..inner).map(move |n| start.wrapping_add_signed(n as isize * step))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_merge_only_what_is_adjacent() {
        let bytes: Vec<u8> = (0..12).collect();
        let view = View::new(&bytes, DType::UInt8, &[3, 4]).unwrap();
        assert_eq!(view.runs().count(), 1);
        let part = view.part(&Region::new(&[1, 1], &[2, 2]));
        assert_eq!(part.runs().collect::<Vec<_>>(), [[5, 6], [9, 10]]);
    }

    #[test]
    fn strides_may_not_reach_outside() {
        assert!(View::strided(&[0; 4], 3, DType::UInt8, &[4], &[-1]).is_ok());
        assert!(View::strided(&[0; 4], 2, DType::UInt8, &[4], &[-1]).is_err());
        assert!(View::strided(&[0; 4], 0, DType::UInt16, &[2], &[3]).is_err());
    }
}

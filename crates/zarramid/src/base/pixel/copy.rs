//! Copying between views. Only this code normalises byte order, memory order and bools.

use super::buffer::Buffer;
use super::dtype::{ByteOrder, DType};
use super::view::{Strides, View, dense_strides, offsets};
use super::view_mut::ViewMut;
use crate::base::grid::{Dims, volume};
use crate::base::simd::prefetch;

/// The tile size of a transposing copy, chosen so that source and target stay in cache.
const TILE: usize = 32;
/// Shorter rows, in bytes, end before hardware prefetching starts, so the copy prefetches them itself.
const SHORT_ROW: usize = 1024;
const ROWS_AHEAD: isize = 16;
/// Fetching this many bytes costs about as much as fewer, and the next chunk usually needs the rest.
const PREFETCH_UNIT: usize = 512;

impl ViewMut<'_> {
    /// Copies the pixels of `from`, which must have the same shape and pixel size.
    pub fn copy_from(&mut self, from: &View) {
        assert_eq!(self.shape(), from.shape(), "a copy needs equal shapes");
        if self.shape().contains(&0) {
            return;
        }
        let swap = from.order == ByteOrder::Big;
        match from.dtype.size() {
            1 if from.dtype == DType::Bool => self.copy_each(from, false, |[byte]| [u8::from(byte != 0)]),
            1 => self.copy_each::<1>(from, true, |pixel| pixel),
            2 if swap => self.copy_each(from, false, |pixel| u16::from_be_bytes(pixel).to_le_bytes()),
            4 if swap => self.copy_each(from, false, |pixel| u32::from_be_bytes(pixel).to_le_bytes()),
            8 if swap => self.copy_each(from, false, |pixel| u64::from_be_bytes(pixel).to_le_bytes()),
            2 => self.copy_each::<2>(from, true, |pixel| pixel),
            4 => self.copy_each::<4>(from, true, |pixel| pixel),
            _ => self.copy_each::<8>(from, true, |pixel| pixel),
        }
    }

    fn copy_each<const N: usize>(
        &mut self,
        from: &View,
        verbatim: bool,
        convert: impl Fn([u8; N]) -> [u8; N],
    ) {
        assert_eq!(self.pixel_size(), N, "a copy needs equal pixel sizes");
        let mut axes = merged_axes(self.shape(), &from.strides, self.strides());
        // If the target's rows aren't contiguous, treat each pixel as a row.
        let row =
            axes.pop_if(|axis| axis.to == N as isize).unwrap_or(CopyAxis { len: 1, from: N as isize, to: 0 });
        // If the source's fastest axis is a different one, traverse both axes in tiles.
        let fastest = (0..axes.len()).min_by_key(|&axis| axes[axis].from.unsigned_abs());
        let across = fastest.filter(|&axis| axes[axis].from.unsigned_abs() < row.from.unsigned_abs());
        let (across, tile) = match across {
            Some(axis) if row.from != N as isize => (axes.remove(axis), TILE),
            _ => (axes.pop().unwrap_or(CopyAxis { len: 1, from: 0, to: 0 }), row.len),
        };

        let mut copy_row = |source: usize, target: usize, len: usize| {
            #[allow(unsafe_code)]
            // SAFETY: the loops below visit only this view's own pixels, a part of one row at a time.
            let target = unsafe { self.run(target, len * N) }.as_chunks_mut::<N>().0;
            if row.from == N as isize {
                let source = from.bytes[source..source + len * N].as_chunks::<N>().0;
                match verbatim {
                    true => target.copy_from_slice(source),
                    false => target.iter_mut().zip(source).for_each(|(to, &pixel)| *to = convert(pixel)),
                }
                return;
            }
            let pixel = |n: usize| {
                let at = source.wrapping_add_signed(n as isize * row.from);
                convert(from.bytes[at..at + N].as_chunks::<N>().0[0])
            };
            match row.from {
                0 => target.fill(pixel(0)),
                _ => target.iter_mut().enumerate().for_each(|(n, to)| *to = pixel(n)),
            }
        };

        let needs_prefetch = row.from == N as isize && row.len * N < SHORT_ROW;
        let to_next_plane = axes.last().map_or(0, |axis| axis.from - across.len as isize * across.from);
        let shape: Dims = axes.iter().map(|axis| axis.len).collect();
        let (from_strides, to_strides): (Strides, Strides) =
            axes.iter().map(|axis| (axis.from, axis.to)).unzip();
        for (source, target) in
            offsets(from.offset, &shape, &from_strides).zip(offsets(0, &shape, &to_strides))
        {
            for x in (0..row.len).step_by(tile) {
                for n in 0..across.len as isize {
                    let source = source.wrapping_add_signed(n * across.from + x as isize * row.from);
                    if needs_prefetch {
                        let wraps = n + ROWS_AHEAD >= across.len as isize;
                        let ahead = ROWS_AHEAD * across.from + if wraps { to_next_plane } else { 0 };
                        prefetch_row(
                            from.bytes.as_ptr().wrapping_add(source).wrapping_offset(ahead),
                            row.len * N,
                        );
                    }
                    copy_row(source, target + (n * across.to) as usize + x * N, tile.min(row.len - x));
                }
            }
        }
    }
}

/// Prefetches a short row, and the whole of any `PREFETCH_UNIT` that begins in the row.
#[inline(always)]
fn prefetch_row(start: *const u8, len: usize) {
    let end = start.addr() % PREFETCH_UNIT + len;
    let beyond =
        if end > PREFETCH_UNIT || end == len { end.next_multiple_of(PREFETCH_UNIT) - end } else { 0 };
    prefetch::<2>(start, start.addr() % 64 + len + beyond);
}

/// One loop of a copy: its length, and its strides in the source and the target.
struct CopyAxis {
    len: usize,
    from: isize,
    to: isize,
}

/// Returns the fewest loops that make the copy, by dropping axes of length 1 and merging contiguous ones.
fn merged_axes(shape: &[usize], from: &[isize], to: &[isize]) -> Vec<CopyAxis> {
    let mut axes: Vec<CopyAxis> = Vec::with_capacity(shape.len());
    for ((&len, &from), &to) in shape.iter().zip(from).zip(to).filter(|((len, _), _)| **len > 1) {
        let outer = axes.pop_if(|outer| (outer.from, outer.to) == (from * len as isize, to * len as isize));
        axes.push(CopyAxis { len: len * outer.map_or(1, |outer| outer.len), from, to });
    }
    axes
}

impl View<'_> {
    /// Returns the pixels as one slice, if they are little-endian and C-contiguous.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        let len = volume(&self.shape) * self.dtype.size();
        let is_dense =
            self.order == ByteOrder::Little && self.strides == dense_strides(&self.shape, self.dtype.size());
        self.bytes.get(self.offset..self.offset + len).filter(|_| is_dense)
    }

    /// Whether processing the view in place is faster than copying it first.
    pub(crate) fn is_fast_in_place(&self) -> bool {
        let whole = volume(&self.shape) * self.dtype.size();
        self.is_plain() && self.runs().next().is_some_and(|run| run.len() >= SHORT_ROW.min(whole))
    }

    /// Copies the pixels into `buffer`, and returns a plain, dense view of the copy.
    pub(crate) fn copied_to<'b>(&self, buffer: &'b mut Buffer) -> View<'b> {
        let bytes = buffer.reset(volume(&self.shape) * self.dtype.size());
        ViewMut::dense(bytes, self.dtype, &self.shape).copy_from(self);
        View::dense(bytes, self.dtype.numeric(), &self.shape)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::grid::Region;

    fn dense(view: &View) -> Vec<u8> {
        let mut buffer = Buffer::default();
        view.copied_to(&mut buffer);
        buffer.to_vec()
    }

    #[test]
    fn bytes_are_swapped_and_bools_made_zero_or_one() {
        let big = View::new(&[1, 2, 3, 4], DType::UInt16, &[2]).unwrap().with_byte_order(ByteOrder::Big);
        assert_eq!(dense(&big), [2, 1, 4, 3]);
        assert_eq!(dense(&View::new(&[0, 255, 1], DType::Bool, &[3]).unwrap()), [0, 1, 1]);
    }

    #[test]
    fn a_transpose_spans_several_tiles() {
        let bytes: Vec<u8> = (0..3 * 70).collect();
        let transposed = View::new(&bytes, DType::UInt8, &[70, 3]).unwrap().permuted(&[1, 0]);
        let expected: Vec<u8> = (0..3).flat_map(|x| (0..70).map(move |y| y * 3 + x)).collect();
        assert_eq!(dense(&transposed), expected);
    }

    #[test]
    fn a_column_lands_in_a_column() {
        let mut target = [0; 6];
        let mut whole = ViewMut::dense(&mut target, DType::UInt8, &[3, 2]);
        let reversed = View::strided(&[1, 2, 3], 2, DType::UInt8, &[3, 1], &[-1, 1]).unwrap();
        whole.part(&Region::new(&[0, 1], &[3, 1])).copy_from(&reversed);
        assert_eq!(target, [0, 3, 0, 2, 0, 1]);
    }
}

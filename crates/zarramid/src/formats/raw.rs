//! Uncompressed pixels in a file.

use std::sync::Arc;

use super::input_file::InputFile;
use super::source::{Reader, Receiver, Source, SourceInfo};
use crate::base::{Buffer, ByteOrder, DType, Dims, Grid, Region, Result, View, volume};

/// The approximate size of the pieces that a reader delivers: small enough to stay in cache.
pub(super) const PIECE_BYTES: usize = 4 << 20;

/// The shortest contiguous read for which the cost of a system call is negligible.
pub(super) const EFFICIENT_RUN_BYTES: usize = 8 << 10;

/// Bytes between wanted pixels are read along up to this many, which costs less than another system call.
const MAX_GAP_BYTES: usize = 512;

/// Uncompressed pixels at an offset in a file.
pub(super) struct RawPixels<'a> {
    pub file: &'a InputFile,
    pub offset: u64,
    /// The bytes from one pixel to the next along each axis. The caller checks that they fit the file.
    pub strides: &'a [usize],
    pub dtype: DType,
    pub order: ByteOrder,
}

/// Returns the strides of pixels in C order.
pub(super) fn packed_strides(shape: &[usize], dtype: DType) -> Dims {
    (1..=shape.len()).map(|next| volume(&shape[next..]).saturating_mul(dtype.size())).collect()
}

/// Returns the number of bytes from the first pixel to the end of the last.
pub(super) fn extent(shape: &[usize], strides: &[usize], dtype: DType) -> u64 {
    let spans = shape.iter().zip(strides).map(|(len, &stride)| len.saturating_sub(1).saturating_mul(stride));
    if shape.contains(&0) { 0 } else { spans.fold(dtype.size(), usize::saturating_add) as u64 }
}

/// Returns the [`efficient_read`](SourceInfo::efficient_read) of pixels with these strides.
pub(super) fn efficient_read(strides: &[usize]) -> Vec<usize> {
    strides.iter().map(|&stride| if stride == 0 { 1 } else { EFFICIENT_RUN_BYTES.div_ceil(stride) }).collect()
}

/// How a piece is read into a buffer: as runs of consecutive bytes, one after another.
struct PieceLayout {
    /// The shape of the piece.
    shape: Dims,
    /// The number of runs along each axis.
    counts: Dims,
    run_bytes: usize,
    /// The strides in the buffer, and its size.
    strides: Vec<isize>,
    bytes: usize,
}

impl RawPixels<'_> {
    /// Delivers `region` in pieces of at most [`PIECE_BYTES`].
    pub fn read(&self, region: &Region, buffer: &mut Buffer, receive: &mut Receiver) -> Result<()> {
        for piece in Grid::new(&region.shape, &self.runs(&region.shape, PIECE_BYTES).shape)
            .split(Region::whole(&region.shape))
        {
            let (piece, PieceLayout { counts, run_bytes, strides, bytes, .. }) =
                (piece.placed_in(region), self.runs(&piece.shape, usize::MAX - 1));
            let bytes = buffer.reset(bytes);
            for index in Region::whole(&counts).indices() {
                let starts = index.iter().zip(&piece.start).zip(self.strides);
                let from: usize = starts.map(|((at, start), stride)| (start + at) * stride).sum();
                let to: usize = index.iter().zip(&strides).map(|(at, &stride)| at * stride as usize).sum();
                self.file.read_at(self.offset + from as u64, &mut bytes[to..to + run_bytes])?;
            }
            receive(
                &piece,
                &View::strided(buffer, 0, self.dtype, &piece.shape, &strides)?.with_byte_order(self.order),
            )?;
        }
        Ok(())
    }

    /// Lays out as much of `shape` as fits in `limit` bytes. The axes that are fastest in the file come first.
    fn runs(&self, shape: &[usize], limit: usize) -> PieceLayout {
        let (rank, size) = (shape.len(), self.dtype.size());
        let mut axes: Dims = (0..rank).filter(|&axis| shape[axis] > 1).collect();
        axes.sort_by_key(|&axis| self.strides[axis]);
        let (ones, strides) = (Dims::from_elem(1, rank), vec![size as isize; rank]);
        let mut runs =
            PieceLayout { shape: ones.clone(), counts: ones, run_bytes: size, strides, bytes: size };
        for axis in axes {
            let is_joined = runs.run_bytes == runs.bytes && self.strides[axis] <= runs.bytes + MAX_GAP_BYTES;
            let stride = if is_joined { self.strides[axis] } else { runs.bytes };
            let len = shape[axis].min(1 + limit.saturating_sub(runs.bytes) / stride.max(1));
            (runs.shape[axis], runs.strides[axis]) = (len, stride as isize);
            runs.bytes += (len - 1) * stride;
            if is_joined { runs.run_bytes = runs.bytes } else { runs.counts[axis] = len }
        }
        runs
    }
}

/// Delivers the channels of `part` from pixels that hold them in another order, such as blue first.
///
/// `samples` has each channel's place on `axis`. `read` is asked for all samples at once.
pub(super) fn read_reordered(
    samples: &[usize],
    axis: usize,
    part: &Region,
    receive: &mut Receiver,
    read: impl FnOnce(&Region, &mut Receiver) -> Result<()>,
) -> Result<()> {
    if samples.is_sorted() {
        return read(part, receive);
    }
    read(&part.with_range(axis, 0..samples.len()), &mut |piece, pixels| {
        for (channel, &sample) in samples.iter().enumerate().skip(part.start[axis]).take(part.shape[axis]) {
            let stored = piece.with_range(axis, sample..sample + 1).intersect(piece);
            if !stored.is_empty() {
                receive(
                    &piece.with_range(axis, channel..channel + 1),
                    &pixels.part(&stored.relative_to(piece)),
                )?;
            }
        }
        Ok(())
    })
}

/// A source for a file that is a header followed by uncompressed pixels in C order.
pub(super) struct RawSource {
    file: Arc<InputFile>,
    offset: u64,
    strides: Dims,
    order: ByteOrder,
    /// The format fills in what its header says, such as the description.
    pub info: SourceInfo,
}

impl RawSource {
    /// Fails if the file is too short for its pixels, which start at `offset`.
    pub fn new(
        file: impl Into<Arc<InputFile>>,
        offset: u64,
        shape: &[usize],
        dtype: DType,
        order: ByteOrder,
    ) -> Result<Self> {
        Self::strided(file.into(), offset, shape, packed_strides(shape, dtype), dtype, order)
    }

    /// Like [`new`](Self::new), for pixels that are not in C order, or not without gaps.
    pub fn strided(
        file: Arc<InputFile>,
        offset: u64,
        shape: &[usize],
        strides: Dims,
        dtype: DType,
        order: ByteOrder,
    ) -> Result<Self> {
        let needed = offset.saturating_add(extent(shape, &strides, dtype));
        if file.len < needed {
            return Err(file.damaged(format_args!("it has {} bytes, but its pixels need {needed}", file.len)));
        }
        let mut info = SourceInfo::new(file.to_string(), shape, dtype);
        info.files = vec![file.location.clone()];
        info.reader_memory = PIECE_BYTES.min(needed as usize);
        info.efficient_read = efficient_read(&strides);
        Ok(Self { file, offset, strides, order, info })
    }
}

impl Source for RawSource {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        let (strides, dtype) = (&self.strides, self.info.dtype);
        let pixels = RawPixels { file: &self.file, offset: self.offset, strides, dtype, order: self.order };
        Box::new(RawReader { pixels, buffer: Buffer::default() })
    }
}

struct RawReader<'a> {
    pixels: RawPixels<'a>,
    buffer: Buffer,
}

impl Reader for RawReader<'_> {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        self.pixels.read(region, &mut self.buffer, receive)
    }
}

//! Uncompressed pixels in a file.

use super::input_file::InputFile;
use super::source::{Reader, Receiver, Source, SourceInfo};
use crate::base::{Buffer, ByteOrder, DType, Dims, Error, Grid, Region, Result, View, volume};

/// The approximate size of the pieces that a reader delivers: small enough to stay in cache.
pub(super) const PIECE_BYTES: usize = 4 << 20;

/// The shortest contiguous read for which the cost of a system call is negligible.
pub(super) const EFFICIENT_RUN_BYTES: usize = 8 << 10;

/// Uncompressed pixels in C order, at an offset in a file.
pub(super) struct RawPixels<'a> {
    pub file: &'a InputFile,
    pub offset: u64,
    pub shape: &'a [usize],
    pub dtype: DType,
    pub order: ByteOrder,
}

impl RawPixels<'_> {
    /// Delivers `region` in pieces of at most [`PIECE_BYTES`], and reads no byte outside it.
    pub fn read(&self, region: &Region, buffer: &mut Buffer, receive: &mut Receiver) -> Result<()> {
        let mut room = PIECE_BYTES / self.dtype.size();
        let mut piece_shape = region.shape.clone();
        for length in piece_shape.iter_mut().rev() {
            *length = room.clamp(1, *length);
            room /= *length;
        }
        for piece in Grid::new(&region.shape, &piece_shape).split(Region::whole(&region.shape)) {
            let piece = piece.placed_in(region);
            self.fill(&piece, buffer.reset(piece.volume() * self.dtype.size()))?;
            receive(&piece, &View::dense(buffer, self.dtype, &piece.shape).with_byte_order(self.order))?;
        }
        Ok(())
    }

    /// Reads `piece`, with one call for each contiguous run in the file.
    fn fill(&self, piece: &Region, bytes: &mut [u8]) -> Result<()> {
        let inner = (0..self.shape.len()).rfind(|&axis| piece.shape[axis] != self.shape[axis]).unwrap_or(0);
        let run = volume(&piece.shape[inner..]) * self.dtype.size();
        let run_counts: Dims =
            (0..self.shape.len()).map(|axis| if axis < inner { piece.shape[axis] } else { 1 }).collect();
        let (whole, run_starts) = (Region::whole(self.shape), Region::new(&piece.start, &run_counts));
        for (index, bytes) in run_starts.indices().zip(bytes.chunks_exact_mut(run)) {
            self.file.read_at(self.offset + (whole.position(&index) * self.dtype.size()) as u64, bytes)?;
        }
        Ok(())
    }
}

/// A source for a file that is a header followed by uncompressed pixels in C order.
pub(super) struct RawSource {
    file: InputFile,
    offset: u64,
    order: ByteOrder,
    /// The format fills in what its header says, such as the description.
    pub info: SourceInfo,
}

impl RawSource {
    /// Fails if the file is too short for its pixels, which start at `offset`.
    pub fn new(
        file: InputFile,
        offset: u64,
        shape: &[usize],
        dtype: DType,
        order: ByteOrder,
    ) -> Result<Self> {
        let needed = offset.saturating_add(volume(shape).saturating_mul(dtype.size()) as u64);
        if file.len < needed {
            return Err(Error::damaged(
                &file,
                format_args!("it has {} bytes, but its pixels need {needed}", file.len),
            ));
        }
        let mut info = SourceInfo::new(file.to_string(), shape, dtype);
        info.files = vec![file.location.clone()];
        info.reader_memory = PIECE_BYTES.min(needed as usize);
        // If the last axes are short, an efficient run extends into the axes before them.
        let mut run = EFFICIENT_RUN_BYTES / dtype.size();
        for (efficient, &length) in info.efficient_read.iter_mut().zip(shape).rev() {
            *efficient = run;
            run = run.div_ceil(length.max(1));
        }
        Ok(Self { file, offset, order, info })
    }
}

impl Source for RawSource {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        let (shape, dtype) = (&self.info.shape, self.info.dtype);
        let pixels = RawPixels { file: &self.file, offset: self.offset, shape, dtype, order: self.order };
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

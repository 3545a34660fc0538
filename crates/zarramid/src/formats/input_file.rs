//! An input file that any number of threads read by offset.

use std::fmt;

use super::source::Receiver;
use crate::base::{Buffer, ByteOrder, DType, Dims, Error, Grid, Region, Result, View, volume};
use crate::storage::{Location, OpenFile, ReadHint};

/// About how much a file's reader hands on at once: little enough to stay in cache.
pub(super) const PIECE_BYTES: usize = 4 << 20;

/// A stretch of a file that is long enough for the cost of a system call not to matter.
pub(super) const EFFICIENT_RUN_BYTES: usize = 8 << 10;

/// An open file. It displays as its path.
pub(super) struct InputFile {
    file: OpenFile,
    pub location: Location,
    pub len: u64,
}

impl InputFile {
    pub fn open(location: &Location) -> Result<Self> {
        let file = location.open_for(ReadHint::Scattered)?.ok_or_else(|| Error::absent(location))?;
        Ok(Self { len: file.len(), file, location: location.clone() })
    }

    /// Fills `bytes` from `offset` on.
    pub fn read_at(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        self.file.read_at(offset, bytes)
    }
}

impl fmt::Display for InputFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.location.fmt(f)
    }
}

/// Uncompressed pixels in C order, somewhere in a file.
pub(super) struct RawPixels<'a> {
    pub file: &'a InputFile,
    pub offset: u64,
    pub shape: &'a [usize],
    pub dtype: DType,
    pub order: ByteOrder,
}

impl RawPixels<'_> {
    /// Hands on `region` in pieces of at most [`PIECE_BYTES`], reading no byte outside it.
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

    /// Reads `piece` with one call for each stretch of it that is contiguous in the file.
    fn fill(&self, piece: &Region, bytes: &mut [u8]) -> Result<()> {
        let inner = (0..self.shape.len()).rfind(|&axis| piece.shape[axis] != self.shape[axis]).unwrap_or(0);
        let run = volume(&piece.shape[inner..]) * self.dtype.size();
        let firsts: Dims =
            (0..self.shape.len()).map(|axis| if axis < inner { piece.shape[axis] } else { 1 }).collect();
        let whole = Region::whole(self.shape);
        for (index, bytes) in Region::new(&piece.start, &firsts).indices().zip(bytes.chunks_exact_mut(run)) {
            self.file.read_at(self.offset + (whole.position(&index) * self.dtype.size()) as u64, bytes)?;
        }
        Ok(())
    }
}

//! An input file that any number of threads read by offset.

use std::path::{Path, PathBuf};
use std::{fmt, fs::File};

use crate::error::{Error, Result};
use crate::grid::{Dims, Grid, Region, volume};
use crate::pixel::{Buffer, ByteOrder, DType, View};
use crate::store::read_at;

use super::Receiver;

/// About how much a file's reader hands on at once: little enough to stay in cache.
pub(super) const PIECE_BYTES: usize = 4 << 20;

/// A stretch of a file that is long enough for the cost of a system call not to matter.
pub(super) const EFFICIENT_RUN_BYTES: usize = 8 << 10;

/// An open file. It displays as its path.
pub(super) struct InputFile {
    file: File,
    pub path: PathBuf,
    pub len: u64,
}

impl InputFile {
    pub fn open(path: &Path) -> Result<Self> {
        let failed = |cause| Error::io(path.display(), "open it", cause);
        let file = File::open(path).map_err(failed)?;
        Ok(Self { len: file.metadata().map_err(failed)?.len(), file, path: path.into() })
    }

    /// Fills `bytes` from `offset` on.
    pub fn read_at(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        read_at(&self.file, offset, bytes).map_err(|cause| Error::io(self, "read it", cause))
    }
}

impl fmt::Display for InputFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)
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

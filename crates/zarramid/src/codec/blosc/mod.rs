//! Our own writer and reader of standard blosc frames.
//!
//! C-blosc wants a chunk's pixels contiguous, and allocates buffers and a zstd context as it goes.
//! These shuffle rows from wherever they lie into one cache-sized block, and reuse everything.
//!
//! A frame is a 16-byte header, the offset of each block, and the blocks. A block is one stream
//! per byte of the pixel; a stream is its length and its bytes, stored as they are if that length
//! is their full one.

mod lz4;
mod read;
mod runs;
mod sequences;
mod stream;
mod write;

pub(super) use read::{FrameReader, LARGEST_BLOCK};
pub(super) use stream::StreamCompressor;
pub(super) use write::FrameWriter;

pub(super) const HEADER: usize = 16;
pub(super) const BLOCK: usize = 256 << 10;
/// Readers take a block for a single stream if its planes are shorter than this.
const SHORTEST_PLANE: usize = 128;

/// That of the frame, and that of the compressor's format.
const VERSIONS: [u8; 2] = [2, 1];
const BYTE_SHUFFLED: u8 = 0x01;
const STORED: u8 = 0x02;
const NOT_SPLIT: u8 = 0x10;
const LZ4: u8 = 1 << 5;
const ZSTD: u8 = 4 << 5;

//! Our own writer and reader of standard blosc frames.
//!
//! C-blosc wants a chunk's pixels contiguous, and allocates buffers and a zstd context as it goes.
//! These shuffle rows from wherever they lie into one cache-sized block, and reuse everything.
//!
//! A frame is a 16-byte header, the offset of each block, and the blocks. A block is one stream
//! per byte of the pixel; a stream is its length and its bytes, stored as they are if that length
//! is their full one.

mod frame;
mod lz4;
mod read;
mod runs;
mod sequences;
mod stream;
#[cfg(test)]
mod tests;
mod write;

pub(crate) use frame::{BLOCK, HEADER};
pub(crate) use read::{FrameReader, LARGEST_BLOCK};
pub(crate) use stream::StreamCompressor;
pub(crate) use write::FrameWriter;

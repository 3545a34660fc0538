//! A writer and a reader of standard blosc frames.
//!
//! C-blosc needs contiguous pixels, and allocates buffers and a zstd context as it goes. This code shuffles
//! strided rows straight into one cache-sized block, and reuses every allocation.
//!
//! A frame is a 16-byte header, the offset of each block, and the blocks. A block has one stream per byte of
//! the pixel type. A stream is a length and the data, which is uncompressed if it has its full length.
//!
//! `write` and `read` handle frames. `stream` chooses how to compress each stream. For streams that are
//! mostly runs of one byte, `runs` finds the runs, and `lz4` or `sequences` (for zstd) encodes them. For
//! noise, zstd needs only `huffman` codes.

mod frame;
mod huffman;
mod lz4;

mod read;
mod runs;
mod sequences;
mod stream;
#[cfg(test)]
mod tests;
mod write;

pub(crate) use frame::{BloscFrame, HEADER_LEN, MAX_READ_BLOCK, USUAL_BLOCK};
pub(crate) use read::FrameReader;
pub(crate) use stream::StreamCompressor;
pub(crate) use write::FrameWriter;

//! Writing a frame.

use super::frame::{BLOCK, BYTE_SHUFFLED, HEADER, LZ4, NOT_SPLIT, SHORTEST_PLANE, STORED, VERSIONS, ZSTD};
use super::sequences;
use super::stream::StreamCompressor;
use crate::base::{Buffer, Vectors, View, volume};
use crate::kernels::codec::settings::{Codec, Compressor, Shuffle};
use crate::kernels::codec::shuffle::shuffle;

/// One piece is shuffled while the next is on its way from memory.
const PIECE: usize = 4 << 10;

pub(crate) struct FrameWriter<'a> {
    pub codec: Codec,
    pub shuffle: Shuffle,
    pub vectors: Vectors,
    pub streams: &'a mut StreamCompressor,
    pub block: &'a mut Buffer,
    /// Is told now and then how many of the chunk's bytes have been read.
    pub follower: &'a mut dyn FnMut(usize),
}

impl FrameWriter<'_> {
    /// Leaves the frame of a plain view in `out`.
    pub fn write(mut self, chunk: &View, out: &mut Buffer) {
        let pixel = chunk.dtype().size();
        let len = volume(chunk.shape()) * pixel;
        let block = len.min(self.block_len(pixel));
        let split = self.shuffle == Shuffle::Byte && block / pixel >= SHORTEST_PLANE;
        let mut flags = if self.codec.compressor == Compressor::BloscLz4 { LZ4 } else { ZSTD };
        flags |= if self.shuffle == Shuffle::Byte { BYTE_SHUFFLED } else { 0 };
        flags |= if split { 0 } else { NOT_SPLIT };

        let frame = out.reset(HEADER + len);
        let worthwhile = self.codec.level > 0 && len >= SHORTEST_PLANE;
        let compressed =
            worthwhile.then(|| self.compress(chunk, if split { pixel } else { 1 }, frame)).flatten();
        let end = compressed.unwrap_or_else(|| {
            flags |= STORED;
            chunk.runs().fold(HEADER, |at, run| {
                frame[at..at + run.len()].copy_from_slice(run);
                at + run.len()
            })
        });
        frame[..4].copy_from_slice(&[VERSIONS[0], VERSIONS[1], flags, pixel as u8]);
        for (at, number) in [(4, len), (8, block), (12, end)] {
            put(frame, at, number);
        }
        out.truncate(end);
    }

    /// Each byte plane fits in one block of zstd's, and all of them in the cache.
    fn block_len(&self, pixel: usize) -> usize {
        BLOCK.min(sequences::LONGEST * if self.shuffle == Shuffle::Byte { pixel } else { 1 })
    }

    /// Writes the offsets and blocks, and returns where they end, unless that is beyond `frame`.
    fn compress(&mut self, chunk: &View, streams: usize, frame: &mut [u8]) -> Option<usize> {
        let (len, full) = (frame.len() - HEADER, self.block_len(chunk.dtype().size()));
        let planes = if self.shuffle == Shuffle::Byte { chunk.dtype().size() } else { 1 };
        let (mut runs, mut run) = (chunk.runs().peekable(), &[][..]);
        let mut end = HEADER + 4 * len.div_ceil(full);

        for (number, first) in (0..len).step_by(full).enumerate() {
            let block = self.block.reset(full.min(len - first));
            let mut filled = 0;
            while filled < block.len() {
                run = if run.is_empty() { runs.next()? } else { run };
                let pixels = run.split_off(..run.len().min(block.len() - filled).min(PIECE))?;
                let next = if run.is_empty() { runs.peek().unwrap_or(&run) } else { &run };
                shuffle(self.vectors, planes, pixels, next.as_ptr(), block, filled / planes);
                filled += pixels.len();
                (self.follower)(first + filled);
            }

            put(frame, HEADER + 4 * number, end);
            let is_leftover = number > 0 && block.len() < full;
            for stream in block.chunks(if is_leftover { block.len() } else { block.len() / streams }) {
                let room = frame.get_mut(end + 4..)?;
                let stored = match self.streams.compress(self.codec, self.vectors, stream, room) {
                    Some(shorter) => shorter,
                    None => {
                        room.get_mut(..stream.len())?.copy_from_slice(stream);
                        stream.len()
                    }
                };
                put(frame, end, stored);
                end += 4 + stored;
            }
        }
        Some(end)
    }
}

fn put(frame: &mut [u8], at: usize, number: usize) {
    frame[at..at + 4].copy_from_slice(&(number as u32).to_le_bytes());
}

//! Writing a frame.

use super::{
    BLOCK, BYTE_SHUFFLED, HEADER, LZ4, NOT_SPLIT, SHORTEST_PLANE, STORED, StreamCompressor, VERSIONS, ZSTD,
};
use crate::codec::{Codec, Compressor, Shuffle, shuffle::shuffle};
use crate::grid::volume;
use crate::pixel::{Buffer, View};
use crate::simd::Vectors;

pub(in crate::codec) struct FrameWriter<'a> {
    pub codec: Codec,
    pub shuffle: Shuffle,
    pub vectors: Vectors,
    pub streams: &'a mut StreamCompressor,
    pub block: &'a mut Buffer,
}

impl FrameWriter<'_> {
    /// Leaves the frame of a plain view in `out`.
    pub fn write(mut self, chunk: &View, out: &mut Buffer) {
        let pixel = chunk.dtype().size();
        let len = volume(chunk.shape()) * pixel;
        let block = len.min(BLOCK);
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

    /// Writes the offsets and blocks, and returns where they end, unless that is beyond `frame`.
    fn compress(&mut self, chunk: &View, streams: usize, frame: &mut [u8]) -> Option<usize> {
        let len = frame.len() - HEADER;
        let planes = if self.shuffle == Shuffle::Byte { chunk.dtype().size() } else { 1 };
        let (mut runs, mut run) = (chunk.runs(), &[][..]);
        let mut end = HEADER + 4 * len.div_ceil(BLOCK);

        for (number, first) in (0..len).step_by(BLOCK).enumerate() {
            let block = self.block.reset(BLOCK.min(len - first));
            let mut filled = 0;
            while filled < block.len() {
                run = if run.is_empty() { runs.next()? } else { run };
                let pixels = run.split_off(..run.len().min(block.len() - filled))?;
                shuffle(self.vectors, planes, pixels, block, filled / planes);
                filled += pixels.len();
            }

            put(frame, HEADER + 4 * number, end);
            let is_leftover = number > 0 && block.len() < BLOCK;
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

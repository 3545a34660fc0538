//! Encoding a blosc frame.

use smallvec::SmallVec;

use super::frame::{BYTE_SHUFFLED, HEADER_LEN, LZ4, MIN_PLANE, NOT_SPLIT, STORED, VERSIONS, ZSTD};
use super::sequences;
use super::stream::StreamCompressor;
use crate::base::{Buffer, Vectors, View, volume};
use crate::kernels::codec::settings::{Codec, Compressor, Shuffle};
use crate::kernels::codec::shuffle::shuffle;

/// Bytes per shuffle call. The next piece is prefetched while one is shuffled.
const PIECE: usize = 4 << 10;

pub(crate) struct FrameWriter<'a> {
    pub codec: Codec,
    pub shuffle: Shuffle,
    pub vectors: Vectors,
    pub streams: &'a mut StreamCompressor,
    pub block: &'a mut Buffer,
    /// Called periodically with the number of the chunk's bytes read so far.
    pub on_read: &'a mut dyn FnMut(usize),
}

impl FrameWriter<'_> {
    /// Encodes a plain view into `out`.
    pub fn write(mut self, chunk: &View, out: &mut Buffer) {
        let pixel = chunk.dtype().size();
        let len = volume(chunk.shape()) * pixel;
        let block = len.min(self.block_len(pixel));
        let split = self.shuffle == Shuffle::Byte && block / pixel >= MIN_PLANE;
        let mut flags = if self.codec.compressor == Compressor::BloscLz4 { LZ4 } else { ZSTD };
        flags |= if self.shuffle == Shuffle::Byte { BYTE_SHUFFLED } else { 0 };
        flags |= if split { 0 } else { NOT_SPLIT };

        let frame = out.reset(HEADER_LEN + len);
        let worthwhile = self.codec.level > 0 && len >= MIN_PLANE;
        let compressed =
            worthwhile.then(|| self.compress(chunk, if split { pixel } else { 1 }, frame)).flatten();
        let end = compressed.unwrap_or_else(|| {
            flags |= STORED;
            chunk.runs().fold(HEADER_LEN, |at, run| {
                frame[at..at + run.len()].copy_from_slice(run);
                at + run.len()
            })
        });
        frame[..4].copy_from_slice(&[VERSIONS[0], VERSIONS[1], flags, pixel as u8]);
        for (at, number) in [(4, len), (8, block), (12, end)] {
            write_u32(frame, at, number);
        }
        out.truncate(end);
    }

    /// Returns a block size at which each byte plane fits in one zstd block. Shorter planes compress worse.
    fn block_len(&self, pixel: usize) -> usize {
        sequences::MAX_ZSTD_BLOCK * if self.shuffle == Shuffle::Byte { pixel } else { 1 }
    }

    /// Writes the offsets and blocks, and returns the end position, or `None` if they don't fit in `frame`.
    fn compress(&mut self, chunk: &View, streams: usize, frame: &mut [u8]) -> Option<usize> {
        let (len, full) = (frame.len() - HEADER_LEN, self.block_len(chunk.dtype().size()));
        let planes = if self.shuffle == Shuffle::Byte { chunk.dtype().size() } else { 1 };
        let (mut runs, mut run) = (chunk.runs().peekable(), &[][..]);
        let mut end = HEADER_LEN + 4 * len.div_ceil(full);

        for (number, first) in (0..len).step_by(full).enumerate() {
            write_u32(frame, HEADER_LEN + 4 * number, end);
            let block = self.block.reset(full.min(len - first));
            let (start, plane_len) = (end, block.len() / planes);
            let stream_len =
                if number > 0 && block.len() < full { block.len() } else { block.len() / streams };

            // LZ4 leaves noise as it is, so the lowest bytes go straight to where they will probably stay.
            let is_in_place = self.codec.compressor == Compressor::BloscLz4
                && stream_len < block.len()
                && end + 4 + stream_len <= frame.len();
            let mut targets = SmallVec::<[_; 8]>::from_iter(block.chunks_exact_mut(plane_len));
            if is_in_place {
                targets[0] = &mut frame[end + 4..][..stream_len];
            }
            let mut filled = 0;
            while filled < plane_len * planes {
                run = if run.is_empty() { runs.next()? } else { run };
                let pixels = run.split_off(..run.len().min(plane_len * planes - filled).min(PIECE))?;
                let next = if run.is_empty() { runs.peek().unwrap_or(&run) } else { &run };
                shuffle(self.vectors, pixels, next.as_ptr(), &mut targets, filled / planes);
                filled += pixels.len();
                (self.on_read)(first + filled);
            }
            drop(targets);

            for stream in block.chunks_mut(stream_len) {
                let target = frame.get_mut(end + 4..)?;
                let mut compress = |from: &[u8], to: &mut [u8]| {
                    self.streams.compress(self.codec, self.vectors, from, end - start, to)
                };
                let (compressed, to_copy) = match is_in_place && end == start {
                    true => {
                        let len = compress(&target[..stream_len], stream);
                        (len, len.unwrap_or(0))
                    }
                    false => {
                        let len = compress(stream, target);
                        (len, len.map_or(stream_len, |_| 0))
                    }
                };
                target.get_mut(..to_copy)?.copy_from_slice(&stream[..to_copy]);
                let stored = compressed.unwrap_or(stream_len);
                write_u32(frame, end, stored);
                end += 4 + stored;
            }
        }
        Some(end)
    }
}

fn write_u32(frame: &mut [u8], at: usize, number: usize) {
    frame[at..at + 4].copy_from_slice(&(number as u32).to_le_bytes());
}

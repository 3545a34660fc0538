//! Encoding a blosc frame.

use std::iter::Peekable;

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
        let mut pixels = UnreadPixels { runs: chunk.runs().peekable(), run: &[], position: 0 };
        let mut end = HEADER_LEN + 4 * len.div_ceil(full);

        for (number, first) in (0..len).step_by(full).enumerate() {
            write_u32(frame, HEADER_LEN + 4 * number, end);
            let (block, start) = (self.block.reset(full.min(len - first)), end);
            let is_partial = number > 0 && block.len() < full;
            let stream_len = if is_partial { block.len() } else { block.len() / streams };

            // LZ4 leaves noise as it is, so the lowest bytes go straight to where they will probably stay.
            let is_in_place = self.codec.compressor == Compressor::BloscLz4
                && stream_len < block.len()
                && end + 4 + stream_len <= frame.len();
            let mut targets = SmallVec::<[_; 8]>::from_iter(block.chunks_exact_mut(block.len() / planes));
            if is_in_place {
                targets[0] = &mut frame[end + 4..][..stream_len];
            }
            pixels.shuffle_into(self.vectors, &mut targets, self.on_read)?;
            drop(targets);

            for (position, stream) in block.chunks_mut(stream_len).enumerate() {
                let (target, earlier) = (frame.get_mut(end + 4..)?, end - start);
                let compress = |from: &[u8], to: &mut [u8]| {
                    self.streams.compress(self.codec, self.vectors, from, earlier, to)
                };
                let stored = match is_in_place && position == 0 {
                    true => compress_in_place(&mut target[..stream_len], stream, compress),
                    false => compress_or_copy(stream, target, compress)?,
                };
                write_u32(frame, end, stored);
                end += 4 + stored;
            }
        }
        Some(end)
    }
}

/// What is left of a chunk: the rest of one contiguous `run`, and the further `runs`.
struct UnreadPixels<'a, I: Iterator<Item = &'a [u8]>> {
    runs: Peekable<I>,
    run: &'a [u8],
    position: usize,
}

impl<'a, I: Iterator<Item = &'a [u8]>> UnreadPixels<'a, I> {
    fn shuffle_into(
        &mut self,
        vectors: Vectors,
        planes: &mut [&mut [u8]],
        on_read: &mut dyn FnMut(usize),
    ) -> Option<()> {
        let (start, end) = (self.position, self.position + planes.len() * planes[0].len());
        while self.position < end {
            self.run = if self.run.is_empty() { self.runs.next()? } else { self.run };
            let piece = self.run.split_off(..self.run.len().min(end - self.position).min(PIECE))?;
            let next = if self.run.is_empty() { self.runs.peek().unwrap_or(&self.run) } else { &self.run };
            shuffle(vectors, piece, next.as_ptr(), planes, (self.position - start) / planes.len());
            self.position += piece.len();
            on_read(self.position);
        }
        Some(())
    }
}

/// Replaces the start of `stream` if it compresses, and returns the stored length.
fn compress_in_place(
    stream: &mut [u8],
    scratch: &mut [u8],
    compress: impl FnOnce(&[u8], &mut [u8]) -> Option<usize>,
) -> usize {
    let Some(len) = compress(stream, scratch) else { return stream.len() };
    stream[..len].copy_from_slice(&scratch[..len]);
    len
}

/// Stores `stream` in `target`, and returns its length there if it fits.
fn compress_or_copy(
    stream: &[u8],
    target: &mut [u8],
    compress: impl FnOnce(&[u8], &mut [u8]) -> Option<usize>,
) -> Option<usize> {
    compress(stream, target).or_else(|| {
        target.get_mut(..stream.len())?.copy_from_slice(stream);
        Some(stream.len())
    })
}

fn write_u32(frame: &mut [u8], at: usize, number: usize) {
    frame[at..at + 4].copy_from_slice(&(number as u32).to_le_bytes());
}

//! Compressing one stream of a blosc frame: usually one byte of every pixel in a block.
//!
//! In microscopy, the low bytes are mostly shot noise and the high ones mostly constant. A search
//! for repeats is wasted on both, so they are told apart first, at a small fraction of its cost.

use super::lz4;
use super::runs::Runs;
use super::sequences::{self, SequenceCoder};
use crate::base::Vectors;
use crate::kernels::codec::native;
use crate::kernels::codec::settings::{Codec, Compressor};
use crate::kernels::codec::zstd_context::ZstdContext;

/// Shorter streams aren't worth examining.
const SHORTEST_EXAMINED: usize = 4 << 10;
/// How far the look for long repeats strides.
const STRIDE: i32 = 128;

/// How many places are looked at to tell what a stream is like.
const SAMPLED: usize = 32 * 32;

#[derive(Default)]
pub(crate) struct StreamCompressor {
    pub zstd: ZstdContext,
    runs: Runs,
    sequences: SequenceCoder,
}

#[derive(Debug, PartialEq, Eq)]
enum Texture {
    /// It has neither the short repeats of a few common values, nor long ones.
    Noise,
    /// Its runs alone take away most of it.
    Runs,
    Other,
}

impl StreamCompressor {
    /// Compresses `stream` into `room`, if that makes it shorter. Levels mean what they do in c-blosc.
    pub(super) fn compress(
        &mut self,
        codec: Codec,
        vectors: Vectors,
        stream: &[u8],
        room: &mut [u8],
    ) -> Option<usize> {
        let is_lz4 = codec.compressor == Compressor::BloscLz4;
        let is_hurried =
            if is_lz4 { codec.level <= 5 } else { codec.level <= 1 && stream.len() <= sequences::LONGEST };
        let texture = if is_hurried { self.examine(vectors, stream, room) } else { Texture::Other };
        let len = match (texture, codec.level) {
            (Texture::Noise, _) if is_lz4 => None,
            (Texture::Runs, _) if is_lz4 => lz4::encode(stream, &self.runs, room),
            (_, level) if is_lz4 => native::lz4_compress(stream, room, 10 - level),
            (Texture::Noise, _) => self.sequences.encode(stream, std::iter::empty(), room),
            (Texture::Runs, _) => self.sequences.encode(stream, self.runs.iter(), room),
            (_, 9) => self.zstd.compress(stream, room, 22),
            (_, level) => self.zstd.compress(stream, room, 2 * level - 1),
        };
        len.filter(|&len| len < stream.len())
    }

    fn examine(&mut self, vectors: Vectors, stream: &[u8], scratch: &mut [u8]) -> Texture {
        if stream.len() < SHORTEST_EXAMINED {
            return Texture::Other;
        }
        let equal = sample(stream, |first, second, _| first == second);
        // Unless one pair in six is equal, four bytes in a row recur too rarely to save a hundredth.
        if equal < SAMPLED / 6 {
            // On a smooth slope they do all the same, since the steps between them are equal.
            if sample(stream, |a, b, c| b.wrapping_sub(a) == c.wrapping_sub(b)) >= SAMPLED / 6 {
                return Texture::Other;
            }
            let worthwhile = (stream.len() - stream.len() / 64).min(scratch.len());
            let has_long_repeats = native::lz4_compress(stream, &mut scratch[..worthwhile], STRIDE).is_some();
            return if has_long_repeats { Texture::Other } else { Texture::Noise };
        }
        if equal < SAMPLED * 3 / 4 {
            return Texture::Other;
        }
        self.runs.find(vectors, stream);
        // So many runs are the terraces of a slope, in which a search finds whole rows again.
        let are_few = self.runs.iter().len() <= stream.len() / 32;
        if are_few && self.runs.savings() >= stream.len() * 3 / 4 { Texture::Runs } else { Texture::Other }
    }
}

/// For how many of [`SAMPLED`] triples of neighbours, from all over the stream, `holds` is true.
#[inline(always)]
fn sample(stream: &[u8], holds: impl Fn(u8, u8, u8) -> bool) -> usize {
    let in_part = |part: &[u8]| {
        let part = &part[..34];
        usize::from((0..32).map(|at| u8::from(holds(part[at], part[at + 1], part[at + 2]))).sum::<u8>())
    };
    stream.chunks_exact(stream.len() / 32).map(in_part).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn noise(len: usize, values: u64) -> Vec<u8> {
        let next = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
        std::iter::successors(Some(1), next).map(|state| ((state >> 40) % values) as u8).take(len).collect()
    }

    fn texture(stream: &[u8]) -> Texture {
        StreamCompressor::default().examine(Vectors::detect(), stream, &mut vec![0; 256 << 10])
    }

    #[test]
    fn only_what_has_no_repeats_is_noise() {
        let len = 128 << 10;
        assert_eq!(texture(&noise(len, 30)), Texture::Noise);
        assert_eq!(texture(&noise(len, 4)), Texture::Other);
        let doubled_rows: Vec<u8> = noise(len / 2, 256).chunks(1024).flat_map(|row| row.repeat(2)).collect();
        assert_eq!(texture(&doubled_rows), Texture::Other);
        let climb =
            |height: &mut u8, step: u8| Some(std::mem::replace(height, height.wrapping_add(7 + step)));
        assert_eq!(texture(&Vec::from_iter(noise(len, 2).into_iter().scan(0, climb))), Texture::Other);
        assert_eq!(texture(&[noise(len - 5000, 256), vec![0; 5000]].concat()), Texture::Other);
    }

    #[test]
    fn only_long_runs_spare_the_search() {
        let stretched =
            |times| Vec::from_iter(noise(2000, 256).into_iter().flat_map(|byte| vec![byte; times]));
        assert_eq!(texture(&stretched(40)), Texture::Runs);
        assert_eq!(texture(&stretched(24)), Texture::Other);
        assert_eq!(texture(&stretched(12)), Texture::Other);
    }
}

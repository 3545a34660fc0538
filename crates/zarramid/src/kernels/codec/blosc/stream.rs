//! Compressing one stream of a blosc frame: usually one byte of every pixel in a block.
//!
//! In microscopy, the low bytes are mostly shot noise and the high bytes mostly constant. A match search is
//! wasted on both, so each stream is first classified, at a small fraction of that cost.

use super::{huffman, lz4};

use super::runs::Runs;
use super::sequences::{self, SequenceEncoder};
use crate::base::Vectors;
use crate::kernels::codec::native;
use crate::kernels::codec::settings::{Codec, Compressor};
use crate::kernels::codec::zstd_context::ZstdContext;

const MIN_CLASSIFIED: usize = 4 << 10;
/// The LZ4 acceleration of the quick probe for long repeats.
const PROBE_ACCELERATION: i32 = 128;

/// The number of positions that are sampled to classify a stream.
const SAMPLES: usize = 32 * 32;

#[derive(Default)]
pub(crate) struct StreamCompressor {
    pub zstd: ZstdContext,
    runs: Runs,
    sequences: SequenceEncoder,
}

#[derive(Debug, PartialEq, Eq)]
enum StreamKind {
    /// Has neither short repeats of a few common values nor long repeats.
    Noise,
    /// Encoding only the runs removes most of the bytes.
    Runs,
    Other,
}

/// When a stream can do without a match search.
struct ShortcutLimits {
    /// With fewer samples than this equal to their neighbour, matches of four bytes are rare.
    noise_equal: usize,
    /// Runs that take no more bytes than this are a small part of their block.
    runs_len: usize,
}

impl StreamCompressor {
    /// Compresses `stream` into `out`, and returns the length if it is shorter. Levels are c-blosc's.
    ///
    /// `earlier` is the stored length of the block's earlier streams. The more they take, the less this one matters.
    pub(super) fn compress(
        &mut self,
        codec: Codec,
        vectors: Vectors,
        stream: &[u8],
        earlier: usize,
        out: &mut [u8],
    ) -> Option<usize> {
        let is_lz4 = codec.compressor == Compressor::BloscLz4;
        let is_fast_level = if is_lz4 {
            codec.level <= 5
        } else {
            codec.level <= 1 && stream.len() <= sequences::MAX_ZSTD_BLOCK
        };
        // These keep a block within 3% of c-blosc's. LZ4 has only its matches, so it loses more without a search.
        let limits = match is_lz4 {
            true => ShortcutLimits { noise_equal: SAMPLES / 12, runs_len: earlier / 7 },
            false => ShortcutLimits { noise_equal: SAMPLES / 6, runs_len: earlier / 2 },
        };
        let kind =
            if is_fast_level { self.classify(vectors, stream, limits, out) } else { StreamKind::Other };
        let len = match (kind, codec.level) {
            (StreamKind::Noise, _) if is_lz4 => None,
            (StreamKind::Runs, _) if is_lz4 => lz4::encode(stream, &self.runs, out),
            (_, level) if is_lz4 => native::lz4_compress(stream, out, 10 - level),
            (StreamKind::Noise, _) => huffman::encode(vectors, stream, out),
            (StreamKind::Runs, _) => self.sequences.encode(stream, self.runs.iter(), out),
            (_, 9) => self.zstd.compress(stream, out, 22),
            (_, level) => self.zstd.compress(stream, out, 2 * level - 1),
        };
        len.filter(|&len| len < stream.len())
    }

    fn classify(
        &mut self,
        vectors: Vectors,
        stream: &[u8],
        limits: ShortcutLimits,
        scratch: &mut [u8],
    ) -> StreamKind {
        if stream.len() < MIN_CLASSIFIED {
            return StreamKind::Other;
        }
        let equal = count_samples(stream, |first, second, _| first == second);
        if equal < limits.noise_equal {
            // A smooth gradient is the exception: its equal differences do produce matches.
            if count_samples(stream, |a, b, c| b.wrapping_sub(a) == c.wrapping_sub(b)) >= SAMPLES / 6 {
                return StreamKind::Other;
            }
            let worthwhile = (stream.len() - stream.len() / 64).min(scratch.len());
            let has_long_repeats =
                native::lz4_compress(stream, &mut scratch[..worthwhile], PROBE_ACCELERATION).is_some();
            return if has_long_repeats { StreamKind::Other } else { StreamKind::Noise };
        }
        if equal < SAMPLES * 3 / 4 {
            return StreamKind::Other;
        }
        self.runs.find(vectors, stream);
        let (count, len) = (self.runs.iter().len(), stream.len() - self.runs.savings());
        // On labels, a match search saves nothing. It does on the many short runs of a gradient, and on repeated rows.
        let are_objects =
            || count <= stream.len() / 32 && len <= 7 * count + 64 && !self.runs.form_a_pattern(stream);
        if len <= limits.runs_len || are_objects() { StreamKind::Runs } else { StreamKind::Other }
    }
}

/// Counts how many of [`SAMPLES`] triples of adjacent bytes, spread over the stream, satisfy `predicate`.
#[inline(always)]
fn count_samples(stream: &[u8], predicate: impl Fn(u8, u8, u8) -> bool) -> usize {
    let in_part = |part: &[u8]| {
        let part = &part[..34];
        usize::from((0..32).map(|at| u8::from(predicate(part[at], part[at + 1], part[at + 2]))).sum::<u8>())
    };
    stream.chunks_exact(stream.len() / 32).map(in_part).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    use crate::kernels::codec::blosc::tests::noise;

    fn kind(stream: &[u8]) -> StreamKind {
        let limits = ShortcutLimits { noise_equal: SAMPLES / 6, runs_len: 0 };
        StreamCompressor::default().classify(Vectors::detect(), stream, limits, &mut vec![0; 256 << 10])
    }

    #[test]
    fn only_what_has_no_repeats_is_noise() {
        let len = 128 << 10;
        assert_eq!(kind(&noise(len, 30)), StreamKind::Noise);
        assert_eq!(kind(&noise(len, 4)), StreamKind::Other);
        let doubled_rows: Vec<u8> = noise(len / 2, 256).chunks(1024).flat_map(|row| row.repeat(2)).collect();
        assert_eq!(kind(&doubled_rows), StreamKind::Other);
        let climb =
            |height: &mut u8, step: u8| Some(std::mem::replace(height, height.wrapping_add(7 + step)));
        assert_eq!(kind(&Vec::from_iter(noise(len, 2).into_iter().scan(0, climb))), StreamKind::Other);
        assert_eq!(kind(&[noise(len - 5000, 256), vec![0; 5000]].concat()), StreamKind::Other);
    }

    #[test]
    fn only_long_runs_spare_the_search() {
        let stretched =
            |times| Vec::from_iter(noise(2000, 256).into_iter().flat_map(|byte| vec![byte; times]));
        assert_eq!(kind(&stretched(40)), StreamKind::Runs);
        assert_eq!(kind(&stretched(24)), StreamKind::Other);
        assert_eq!(kind(&stretched(12)), StreamKind::Other);
        assert_eq!(kind(&stretched(40)[..1000].repeat(80)), StreamKind::Other);
    }
}

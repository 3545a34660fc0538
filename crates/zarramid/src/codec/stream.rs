//! Compressing one stream of a blosc frame: usually one byte of every pixel in a block.
//!
//! In microscopy, the low bytes are mostly shot noise and the high ones mostly constant. A search
//! for repeats is wasted on both, so they are told apart first, at a small fraction of its cost.

use super::{Codec, Compressor, encode::ZstdContext, native};

/// Shorter streams aren't worth examining.
const SHORTEST_EXAMINED: usize = 4 << 10;
/// How far the look for long repeats strides.
const STRIDE: i32 = 128;

/// Compresses `stream` into `room`, if that makes it shorter. Levels mean what they do in c-blosc.
pub(super) fn compress(
    codec: Codec,
    zstd: &mut ZstdContext,
    stream: &[u8],
    room: &mut [u8],
) -> Option<usize> {
    let examined = stream.len() >= SHORTEST_EXAMINED;
    let len = match (codec.compressor, codec.level) {
        (Compressor::BloscLz4, _) if examined && stream[1..] == stream[..stream.len() - 1] => {
            lz4_of_run(stream, room)
        }
        (Compressor::BloscLz4, ..=5) if examined && is_noise(stream, room) => None,
        (Compressor::BloscLz4, level) => native::lz4_compress(stream, room, 10 - level),
        (_, 1) if examined && is_noise(stream, room) => zstd.entropy_code(stream, room),
        (_, 9) => zstd.compress(stream, room, 22),
        (_, level) => zstd.compress(stream, room, 2 * level - 1),
    };
    len.filter(|&len| len < stream.len())
}

/// Whether `stream` has neither the short repeats of a few common values, nor long ones.
fn is_noise(stream: &[u8], scratch: &mut [u8]) -> bool {
    // If one pair of neighbours in twelve is equal, four bytes in a row recur within a search's reach.
    let samples = stream.chunks_exact(stream.len() / 32).map(|part| &part[..33]);
    let equal: usize =
        samples.map(|sample| sample.windows(2).filter(|pair| pair[0] == pair[1]).count()).sum();
    let worthwhile = (stream.len() - stream.len() / 64).min(scratch.len());
    equal < 32 * 32 / 12 && native::lz4_compress(stream, &mut scratch[..worthwhile], STRIDE).is_none()
}

/// The LZ4 block for a run of one byte: that byte, a match at distance 1, and the five that end a block.
fn lz4_of_run(run: &[u8], room: &mut [u8]) -> Option<usize> {
    // The token holds the first 19 bytes of the match, and each further byte up to 255 more.
    let (byte, further) = (run[0], run.len() - 1 - 19 - 5);
    let (start, rest) = room.split_first_chunk_mut::<4>()?;
    let (lengths, rest) = rest.split_at_mut_checked(further / 255)?;
    *start = [0x1f, byte, 1, 0];
    lengths.fill(255);
    *rest.first_chunk_mut()? = [(further % 255) as u8, 0x50, byte, byte, byte, byte, byte];
    Some(4 + further / 255 + 7)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn noise(len: usize, values: u64) -> Vec<u8> {
        let next = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
        std::iter::successors(Some(1), next).map(|state| ((state >> 40) % values) as u8).take(len).collect()
    }

    #[test]
    fn a_run_decodes_whatever_its_length() {
        for len in SHORTEST_EXAMINED..SHORTEST_EXAMINED + 300 {
            let (run, mut block, mut decoded) = (vec![9; len], [0; 64], vec![0; len]);
            let end = lz4_of_run(&run, &mut block).unwrap();
            assert_eq!(native::lz4_decompress(&block[..end], &mut decoded), Some(len));
            assert_eq!(decoded, run);
        }
    }

    #[test]
    fn only_what_has_no_repeats_is_noise() {
        let (len, mut scratch) = (128 << 10, vec![0; 256 << 10]);
        assert!(is_noise(&noise(len, 30), &mut scratch));
        assert!(!is_noise(&noise(len, 6), &mut scratch));
        let doubled_rows: Vec<u8> = noise(len / 2, 256).chunks(1024).flat_map(|row| row.repeat(2)).collect();
        assert!(!is_noise(&doubled_rows, &mut scratch));
        assert!(!is_noise(&[noise(len - 5000, 256), vec![0; 5000]].concat(), &mut scratch));
    }
}

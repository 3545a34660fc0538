//! Finding the runs of one byte in a stream, 64 bytes at a step.
//!
//! High bytes and labels are little else, and a compressor's search for any repeat takes several
//! times as long over them.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*, u8x64};

use crate::simd::Vectors;

/// A run has at least this many bytes that repeat the one before. Shorter ones save little.
const SHORTEST: usize = 8;
/// No run reaches into this many last bytes, since an LZ4 block has to end with them as they are.
const TAIL: usize = 5;

/// The runs of the last stream. A run leaves out its first byte, so it is a match at distance 1.
#[derive(Default)]
pub(super) struct Runs {
    /// Where each has just become long enough, and where it ends. The rest is room.
    edges: Vec<u32>,
    count: usize,
}

impl Runs {
    /// Finds those of a stream of more than 64 bytes, and at most a block.
    pub fn find(&mut self, vectors: Vectors, stream: &[u8]) {
        let stream = &stream[..stream.len() - TAIL];
        self.edges.resize(self.edges.len().max(2 * stream.len() / SHORTEST + 64), 0);
        self.count = if stream[1..] == stream[..stream.len() - 1] {
            self.edges[..2].copy_from_slice(&[SHORTEST as u32, stream.len() as u32]);
            2
        } else {
            dispatch!(vectors.level(), simd => scan(simd, stream, &mut self.edges))
        };
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        let pairs = self.edges[..self.count].as_chunks().0.iter();
        pairs.map(|&[long_enough, end]| long_enough as usize + 1 - SHORTEST..end as usize)
    }

    /// About how many bytes they save, at four to describe each.
    pub fn savings(&self) -> usize {
        self.iter().map(|run| run.len() - 4).sum()
    }
}

#[inline(always)]
fn scan<S: Simd>(simd: S, stream: &[u8], edges: &mut [u32]) -> usize {
    let (earlier, later) = (stream[..stream.len() - 1].as_chunks::<64>(), stream[1..].as_chunks::<64>());
    let mut scan = Scan { edges, count: 0, at: 1, before: [0; 4] };
    for (earlier, later) in earlier.0.iter().zip(later.0) {
        scan.step(u8x64::from_slice(simd, earlier).simd_eq(u8x64::from_slice(simd, later)).to_bitmask());
    }
    // The last word has fewer than 64 bits, so it ends any run.
    scan.step(earlier.1.iter().zip(later.1).rev().fold(0, |bits, (a, b)| bits << 1 | u64::from(a == b)));
    scan.count
}

struct Scan<'a> {
    edges: &'a mut [u32],
    count: usize,
    at: u32,
    /// The last step's bits for runs of 1, 2, 4 and 8.
    before: [u64; 4],
}

impl Scan<'_> {
    /// Takes one bit for each of the next 64 bytes: whether it repeats the one before.
    #[inline(always)]
    fn step(&mut self, ones: u64) {
        let delayed = |bits: u64, before: u64, by: u32| bits << by | before >> (64 - by);
        let twos = ones & delayed(ones, self.before[0], 1);
        let fours = twos & delayed(twos, self.before[1], 2);
        let eights = fours & delayed(fours, self.before[2], 4);
        let mut changes = eights ^ delayed(eights, self.before[3], 1);
        self.before = [ones, twos, fours, eights];

        // Writing three edges whether or not they exist is faster than a branch that can't be foreseen.
        let (mut next, count) = (self.count, changes.count_ones() as usize);
        loop {
            for edge in &mut self.edges[next..next + 3] {
                *edge = self.at + changes.trailing_zeros();
                changes &= changes.wrapping_sub(1);
            }
            if changes == 0 {
                break;
            }
            next += 3;
        }
        self.count += count;
        self.at += 64;
    }
}

#[cfg(test)]
pub(super) mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Streams with runs of every length, short and long, that cross the words anywhere.
    pub fn streams() -> impl Strategy<Value = Vec<u8>> {
        let run = (0..4_u8, prop_oneof![8 => 1..12_usize, 3 => 12..300_usize, 1 => 2000..2400_usize]);
        let noise = prop::collection::vec(any::<u8>(), 0..300);
        let piece = prop_oneof![9 => run.prop_map(|(byte, len)| vec![byte; len]), 1 => noise];
        let pieces = prop::collection::vec(piece, 1..40).prop_map(|pieces| pieces.concat());
        pieces.prop_filter("too short", |stream| stream.len() > 64)
    }

    pub fn seeded() -> ProptestConfig {
        let rng_seed = prop::test_runner::RngSeed::Fixed(1);
        ProptestConfig { rng_seed, failure_persistence: None, ..ProptestConfig::default() }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn every_long_run_is_found_on_every_path(stream in streams()) {
            let (mut expected, mut at) = (Vec::new(), 0);
            for run in stream[..stream.len() - TAIL].chunk_by(u8::eq) {
                expected.extend((run.len() > SHORTEST).then_some(at + 1..at + run.len()));
                at += run.len();
            }
            for vectors in [Vectors::detect(), Vectors::portable()] {
                let mut runs = Runs::default();
                runs.find(vectors, &stream);
                prop_assert_eq!(&Vec::from_iter(runs.iter()), &expected);
            }
        }
    }
}

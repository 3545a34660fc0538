//! Finding the runs of one byte in a stream, with vectors.
//!
//! High bytes and labels are little else, and a compressor's search for any repeat takes several
//! times as long over them.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, u8x64};

use crate::base::Vectors;

/// A run has at least this many bytes that repeat the one before. Shorter ones save little.
pub(super) const SHORTEST: usize = 8;
/// No run reaches into this many last bytes, since an LZ4 block has to end with them as they are.
pub(super) const TAIL: usize = 5;
/// A step looks at 64 bytes, of which the first are the last step's, so that it needs nothing else of that.
const STEP: usize = 64 - SHORTEST;
const _: () = assert!(SHORTEST + TAIL >= 12, "LZ4's last match starts at least that far from the end");

/// The runs of the last stream. A run leaves out its first byte, so it is a match at distance 1.
#[derive(Default)]
pub(super) struct Runs {
    /// Where each has just become long enough, and where it ends. The rest is room.
    edges: Vec<u32>,
    count: usize,
    /// Room for the steps that have edges: where each starts, and a bit for each edge.
    steps: Vec<(u32, u64)>,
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
            self.steps.resize(self.steps.len().max(stream.len() / STEP + 1), (0, 0));
            dispatch!(vectors.level(), simd => list(scan(simd, stream, &mut self.steps), &mut self.edges))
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

/// The steps that have edges. No branch depends on the bytes, since it could not be foreseen.
#[inline(always)]
fn scan<'a, S: Simd>(simd: S, stream: &[u8], steps: &'a mut [(u32, u64)]) -> &'a [(u32, u64)] {
    let (mut count, mut at, mut new) = (0, 0, u64::MAX);
    while let Some(bytes) = stream.get(at..at + 65) {
        let (earlier, later) = (u8x64::from_slice(simd, &bytes[..64]), u8x64::from_slice(simd, &bytes[1..]));
        let found = edges(earlier.simd_eq(later).to_bitmask()) & new;
        steps[count] = (at as u32 + 1, found);
        (count, at, new) = (count + usize::from(found != 0), at + STEP, u64::MAX << SHORTEST);
    }
    // The last step has fewer than 64 bits, so it ends any run.
    let repeats =
        stream[at..].windows(2).rev().fold(0, |bits, pair| bits << 1 | u64::from(pair[0] == pair[1]));
    steps[count] = (at as u32 + 1, edges(repeats) & new);
    &steps[..=count]
}

/// From a bit for each byte that repeats the one before.
#[inline(always)]
fn edges(repeats: u64) -> u64 {
    let long_enough = [1, 2, 4].into_iter().fold(repeats, |bits, by| bits & bits << by);
    long_enough ^ long_enough << 1
}

#[inline(always)]
fn list(steps: &[(u32, u64)], edges: &mut [u32]) -> usize {
    let mut count = 0;
    for &(at, mut bits) in steps {
        let mut next = count;
        count += bits.count_ones() as usize;
        // Writing four whether or not they exist is faster than a branch for each.
        while next < count {
            for edge in &mut edges[next..next + 4] {
                *edge = at + bits.trailing_zeros();
                bits &= bits.wrapping_sub(1);
            }
            next += 4;
        }
    }
    count
}

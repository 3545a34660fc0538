//! Finding runs of one byte value with SIMD.
//!
//! The high bytes of pixels, and label images, consist mostly of runs. A compressor's general match search
//! takes several times as long on them.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, u8x64};

use crate::base::Vectors;

/// The minimum number of repeated bytes in a run. Shorter runs save little.
pub(super) const MIN_RUN: usize = 6;
/// Runs exclude this many final bytes, because an LZ4 block must end with literals.
pub(super) const TAIL: usize = 6;
/// Each step examines 64 bytes and overlaps the previous step, so that steps are independent.
const STEP: usize = 64 - MIN_RUN;
const _: () = assert!(MIN_RUN + TAIL >= 12, "LZ4's last match starts at least that far from the end");

/// So many runs cover several rows, and so show a pattern.
const PATTERN_RUNS: usize = 768;

/// The runs of the latest stream. A run excludes its first byte, so it is a match at offset 1.
#[derive(Default)]
pub(super) struct Runs {
    /// Two positions per run: where it reaches `MIN_RUN`, and where it ends. The first `count` are valid.
    edges: Vec<u32>,
    count: usize,
    /// Scratch space for the steps that have edges: the start of each, and a bit mask of its edges.
    steps: Vec<(u32, u64)>,
}

impl Runs {
    /// Finds the runs of `stream`, which must be longer than 64 bytes and at most one block long.
    pub fn find(&mut self, vectors: Vectors, stream: &[u8]) {
        let stream = &stream[..stream.len() - TAIL];
        self.edges.resize(self.edges.len().max(2 * stream.len() / MIN_RUN + 64), 0);
        self.count = if stream[1..] == stream[..stream.len() - 1] {
            self.edges[..2].copy_from_slice(&[MIN_RUN as u32, stream.len() as u32]);
            2
        } else {
            self.steps.resize(self.steps.len().max(stream.len() / STEP + 1), (0, 0));
            dispatch!(vectors.level(), simd => {
                list_edges(scan(simd, stream, &mut self.steps), &mut self.edges)
            })
        };
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        let pairs = self.edges[..self.count].as_chunks().0.iter();
        pairs.map(|&[long_enough, end]| long_enough as usize + 1 - MIN_RUN..end as usize)
    }

    /// Whether over an eighth of some runs end a series of three that came earlier too, as the rows of a drawn image do.
    pub fn form_a_pattern(&self, stream: &[u8]) -> bool {
        let (mut seen, mut series, mut done) = ([0_u32; 1024], 0_u64, 0);
        let is_repeat = |run: &Range<usize>| {
            series = series << 20 | ((run.end - done) as u64) << 8 | u64::from(stream[run.start]);
            done = run.end;
            let hash = (series << 4).wrapping_mul(0x9e37_79b1_85eb_ca87);
            std::mem::replace(&mut seen[(hash >> 54) as usize], (hash >> 22) as u32) == (hash >> 22) as u32
        };
        let count = self.iter().len().min(PATTERN_RUNS);
        self.iter().take(count).filter(is_repeat).count() > count / 8
    }

    /// Estimates the bytes saved by encoding the runs, at a cost of four bytes each.
    pub fn savings(&self) -> usize {
        self.iter().map(|run| run.len() - 4).sum()
    }
}

/// Returns the steps that have edges. No branch depends on the data, since it would be mispredicted.
#[inline(always)]
fn scan<'a, S: Simd>(simd: S, stream: &[u8], steps: &'a mut [(u32, u64)]) -> &'a [(u32, u64)] {
    let (mut count, mut at, mut new) = (0, 0, u64::MAX);
    while let Some(bytes) = stream.get(at..at + 65) {
        let (earlier, later) = (u8x64::from_slice(simd, &bytes[..64]), u8x64::from_slice(simd, &bytes[1..]));
        let found = edge_mask(earlier.simd_eq(later).to_bitmask()) & new;
        steps[count] = (at as u32 + 1, found);
        (count, at, new) = (count + usize::from(found != 0), at + STEP, u64::MAX << MIN_RUN);
    }
    // The last step has fewer than 64 bits, so it ends any run.
    let repeats =
        stream[at..].windows(2).rev().fold(0, |bits, pair| bits << 1 | u64::from(pair[0] == pair[1]));
    steps[count] = (at as u32 + 1, edge_mask(repeats) & new);
    &steps[..=count]
}

/// Turns a mask of the bytes that repeat their predecessor into a mask of run edges.
#[inline(always)]
fn edge_mask(repeats: u64) -> u64 {
    let long_enough = [1, 2, MIN_RUN - 4].into_iter().fold(repeats, |bits, by| bits & bits << by);
    long_enough ^ long_enough << 1
}

#[inline(always)]
fn list_edges(steps: &[(u32, u64)], edges: &mut [u32]) -> usize {
    let mut count = 0;
    for &(at, mut bits) in steps {
        let mut next = count;
        count += bits.count_ones() as usize;
        // Writing four edges unconditionally is faster than a branch for each.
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

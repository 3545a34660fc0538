//! What one task hands to another.

use std::collections::VecDeque;
use std::sync::Weak;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::base::{Dims, Error, OTHER_VERSION, Region, Result};
use crate::pyramid::cascade::Totals;

/// Part of a cell.
#[derive(Serialize, Deserialize)]
pub(super) struct Piece {
    pub level: usize,
    pub region: Region,
    #[serde(with = "serde_bytes")]
    pub pixels: Vec<u8>,
}

/// An encoded chunk on the way to its shard; `None` if it holds only fill.
#[derive(Serialize, Deserialize)]
pub(super) struct Chunk {
    pub level: usize,
    pub index: Dims,
    #[serde(with = "serde_bytes")]
    pub encoded: Option<Vec<u8>>,
}

/// What tasks have done for one output. It is passed on, once, until it reaches the commit.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct TaskTotals {
    pub totals: Totals,
    /// Values for the contrast windows, with their channel.
    pub sample: Vec<(usize, Vec<f64>)>,
}

/// The buffers of parcels that are done with. New memory would cost more than the copy into it.
#[derive(Default)]
pub(super) struct Spares(Mutex<VecDeque<Vec<u8>>>);

impl Spares {
    const MOST_BYTES: usize = 16 << 20;
    /// The allocator reuses smaller ones well.
    const LEAST_LEN: usize = 64 << 10;

    /// An empty buffer with room for `len` bytes.
    pub fn take(&self, len: usize) -> Vec<u8> {
        let mut spares = self.0.lock();
        let fitting = spares.iter().rposition(|spare| (len..=len + len / 8).contains(&spare.capacity()));
        fitting.and_then(|at| spares.remove(at)).unwrap_or_else(|| Vec::with_capacity(len))
    }

    fn keep(&self, buffers: impl Iterator<Item = Vec<u8>>) {
        let mut spares = self.0.lock();
        for mut buffer in buffers.filter(|buffer| buffer.capacity() >= Self::LEAST_LEN) {
            buffer.clear();
            spares.push_back(buffer);
        }
        while spares.iter().map(Vec::capacity).sum::<usize>() > Self::MOST_BYTES {
            spares.pop_front();
        }
    }
}

/// Copies of all that a task leaves to one other task.
#[derive(Default, Serialize, Deserialize)]
pub struct Fragment {
    pub(super) pieces: Vec<Piece>,
    pub(super) chunks: Vec<Chunk>,
    /// By output.
    pub(super) tallies: Vec<TaskTotals>,
    #[serde(skip)]
    pub(super) home: Weak<Spares>,
}

impl Drop for Fragment {
    fn drop(&mut self) {
        if let Some(spares) = self.home.upgrade() {
            spares.keep(self.pieces.drain(..).map(|piece| piece.pixels));
        }
    }
}

impl Fragment {
    /// A parcel that only has the tallies of `fragments`.
    pub fn sum(fragments: &[&Self]) -> Self {
        let mut sum = Self::default();
        for (output, counts) in fragments.iter().flat_map(|fragment| fragment.tallies.iter().enumerate()) {
            sum.add(output, counts.clone());
        }
        sum
    }

    pub(super) fn add(&mut self, output: usize, counts: TaskTotals) {
        self.tallies.resize_with(self.tallies.len().max(output + 1), TaskTotals::default);
        let total = &mut self.tallies[output];
        total.totals.add(&counts.totals);
        total.sample.extend(counts.sample);
    }

    /// About how many bytes it holds.
    pub fn size(&self) -> usize {
        let pixels = self.pieces.iter().map(|piece| piece.pixels.len());
        let encoded = self.chunks.iter().flat_map(|chunk| &chunk.encoded).map(Vec::len);
        let sampled =
            self.tallies.iter().flat_map(|counts| &counts.sample).map(|(_, values)| size_of_val(&**values));
        pixels.chain(encoded).chain(sampled).sum()
    }

    /// The form in which it goes to another process.
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_extend(self, Vec::with_capacity(self.size() + 1024)).expect("a vector can grow")
    }

    /// The inverse of [`Fragment::to_bytes`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        postcard::from_bytes(bytes).map_err(|_| Error::invalid(OTHER_VERSION))
    }
}

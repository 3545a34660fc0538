//! The data that one task sends to another.

use std::collections::VecDeque;
use std::sync::Weak;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::base::{Dims, Error, OTHER_VERSION, Region, Result};
use crate::pyramid::cascade::Totals;

/// The pixels of part of a cell.
#[derive(Serialize, Deserialize)]
pub(super) struct Piece {
    pub level: usize,
    pub region: Region,
    #[serde(with = "serde_bytes")]
    pub pixels: Vec<u8>,
}

/// An encoded chunk for the task that owns its shard. `encoded` is `None` if it holds only the fill value.
#[derive(Serialize, Deserialize)]
pub(super) struct EncodedChunk {
    pub level: usize,
    pub index: Dims,
    #[serde(with = "serde_bytes")]
    pub encoded: Option<Vec<u8>>,
}

/// What tasks have stored and sampled for one output. Each task forwards it to exactly one receiver, so that
/// the commit counts it once.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct TaskTotals {
    pub totals: Totals,
    /// Sampled values for the contrast windows, each list with its channel.
    pub sample: Vec<(usize, Vec<f64>)>,
}

/// Pixel buffers of dropped fragments, kept because fresh memory costs more than the copy into it.
#[derive(Default)]
pub(super) struct FragmentBuffers(Mutex<VecDeque<Vec<u8>>>);

impl FragmentBuffers {
    const MAX_BYTES: usize = 16 << 20;
    /// The allocator already reuses smaller buffers well.
    const MIN_CAPACITY: usize = 64 << 10;

    /// Returns an empty buffer with room for `len` bytes.
    pub fn take(&self, len: usize) -> Vec<u8> {
        let mut pool = self.0.lock();
        let fitting = pool.iter().rposition(|buffer| (len..=len + len / 8).contains(&buffer.capacity()));
        fitting.and_then(|at| pool.remove(at)).unwrap_or_else(|| Vec::with_capacity(len))
    }

    fn keep(&self, buffers: impl Iterator<Item = Vec<u8>>) {
        let mut pool = self.0.lock();
        for mut buffer in buffers.filter(|buffer| buffer.capacity() >= Self::MIN_CAPACITY) {
            buffer.clear();
            pool.push_back(buffer);
        }
        while pool.iter().map(Vec::capacity).sum::<usize>() > Self::MAX_BYTES {
            pool.pop_front();
        }
    }
}

/// The data that one task sends to one other task: pixels, encoded chunks, and a record of the stored files.
///
/// [`Worker::run`](super::Worker::run) returns fragments, and takes those of earlier tasks. A fragment owns
/// its data. The default fragment is empty.
#[derive(Default, Serialize, Deserialize)]
pub struct Fragment {
    pub(super) pieces: Vec<Piece>,
    pub(super) chunks: Vec<EncodedChunk>,
    /// One entry for each output.
    pub(super) task_totals: Vec<TaskTotals>,
    #[serde(skip)]
    pub(super) buffer_pool: Weak<FragmentBuffers>,
}

impl Drop for Fragment {
    fn drop(&mut self) {
        if let Some(pool) = self.buffer_pool.upgrade() {
            pool.keep(self.pieces.drain(..).map(|piece| piece.pixels));
        }
    }
}

impl Fragment {
    /// Combines the records of stored files in `fragments`, and leaves out any pixels and chunks.
    ///
    /// Use it on the fragments of the tasks without receivers, each exactly once. Sums can be summed again.
    pub fn sum(fragments: &[&Self]) -> Self {
        let mut sum = Self::default();
        for (output, counts) in fragments.iter().flat_map(|fragment| fragment.task_totals.iter().enumerate())
        {
            sum.add(output, counts.clone());
        }
        sum
    }

    pub(super) fn add(&mut self, output: usize, counts: TaskTotals) {
        self.task_totals.resize_with(self.task_totals.len().max(output + 1), TaskTotals::default);
        let total = &mut self.task_totals[output];
        total.totals.add(&counts.totals);
        total.sample.extend(counts.sample);
    }

    /// Returns its approximate size in bytes.
    pub fn size(&self) -> usize {
        let pixels = self.pieces.iter().map(|piece| piece.pixels.len());
        let encoded = self.chunks.iter().flat_map(|chunk| &chunk.encoded).map(Vec::len);
        let sampled = self
            .task_totals
            .iter()
            .flat_map(|counts| &counts.sample)
            .map(|(_, values)| size_of_val(&**values));
        pixels.chain(encoded).chain(sampled).sum()
    }

    /// Serializes the fragment for another process that runs the same version of zarramid.
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_extend(self, Vec::with_capacity(self.size() + 1024)).expect("a vector can grow")
    }

    /// Deserializes the result of [`Fragment::to_bytes`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        postcard::from_bytes(bytes).map_err(|_| Error::invalid(OTHER_VERSION))
    }
}

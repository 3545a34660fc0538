//! The buffers that an updater works with, and what it keeps to spare itself decoding.

use std::collections::{HashMap, VecDeque};

use parking_lot::Mutex;

use crate::base::Buffer;
use crate::kernels::Decoder;
use crate::zarr::ChunkWriter;

/// Enough for a tile's chunks on every level, twice over.
const MOST_RECENT: usize = 32;
const MOST_SPARE: usize = 16;
const MOST_REDUCED_BYTES: usize = 64 << 20;

/// A chunk's level, and its place in that level's grid.
pub(super) type ChunkId = (usize, usize);

/// Things that no thread is using.
#[derive(Default)]
pub(super) struct Pool<T>(Mutex<Vec<T>>);

impl<T: Default> Pool<T> {
    pub fn take(&self) -> T {
        self.0.lock().pop().unwrap_or_default()
    }

    pub fn give(&self, things: impl IntoIterator<Item = T>) {
        let mut spare = self.0.lock();
        let room = MOST_SPARE.max(rayon::current_num_threads()).saturating_sub(spare.len());
        spare.extend(things.into_iter().take(room));
    }

    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let mut thing = self.take();
        let result = work(&mut thing);
        self.give([thing]);
        result
    }
}

/// What it takes to put a chunk's pixels together.
#[derive(Default)]
pub(super) struct Scratch {
    pub own: Decoder,
    pub above: Decoder,
    pub gathered: Buffer,
    pub coarse: Buffer,
}

#[derive(Default)]
pub(super) struct Buffers {
    pub scratch: Pool<Scratch>,
    pub writers: Pool<ChunkWriter>,
    pub for_chunks: Pool<Buffer>,
    pub for_reductions: Pool<Buffer>,
    /// The chunks that were stored last, oldest first.
    recent: Mutex<VecDeque<(ChunkId, Buffer)>>,
    most_recent: usize,
}

impl Buffers {
    /// One that keeps up to this many chunks, for a writer that has the image to itself.
    pub fn remembering(chunks: usize) -> Self {
        Self { most_recent: chunks.min(MOST_RECENT), ..Self::default() }
    }

    /// Takes a chunk out of those that are kept.
    pub fn recall(&self, id: ChunkId) -> Option<Buffer> {
        let mut recent = self.recent.lock();
        recent
            .iter()
            .position(|(kept, _)| *kept == id)
            .and_then(|at| recent.remove(at))
            .map(|(_, pixels)| pixels)
    }

    pub fn remember(&self, id: ChunkId, pixels: Buffer) {
        let mut recent = self.recent.lock();
        recent.push_back((id, pixels));
        if recent.len() > self.most_recent {
            self.for_chunks.give(recent.pop_front().map(|(_, pixels)| pixels));
        }
    }

    pub fn forget(&self) {
        self.recent.lock().clear();
    }
}

/// What the new chunks of one level reduce to, as far as there is room.
#[derive(Default)]
pub(super) struct Reductions {
    /// By the chunk's place in its grid. Where others may write it too, with a hash of its stored bytes.
    pub chunks: HashMap<usize, (Option<u64>, Buffer)>,
    room: usize,
}

impl Reductions {
    pub fn within(bytes: usize) -> Self {
        Self { chunks: HashMap::new(), room: bytes.min(MOST_REDUCED_BYTES) }
    }

    pub fn room(&self) -> usize {
        self.room
    }

    /// Sets aside room for one, if there is any.
    pub fn admits(&mut self, bytes: usize) -> bool {
        self.room.checked_sub(bytes).map(|left| self.room = left).is_some()
    }
}

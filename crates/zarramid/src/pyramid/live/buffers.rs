//! The reusable buffers of an updater, and its caches of decoded and downsampled chunks.

use std::collections::{HashMap, VecDeque};

use parking_lot::Mutex;

use crate::base::Buffer;
use crate::kernels::Decoder;
use crate::zarr::ChunkWriter;

/// Enough for a tile's chunks on every level, twice over.
const MAX_CACHED_CHUNKS: usize = 32;
const MAX_IDLE: usize = 16;
const MAX_REDUCED_BYTES: usize = 64 << 20;

/// A chunk's level, and its number in that level's grid.
pub(super) type ChunkId = (usize, usize);

/// Idle values, kept for reuse.
#[derive(Default)]
pub(super) struct Pool<T>(Mutex<Vec<T>>);

impl<T: Default> Pool<T> {
    pub fn take(&self) -> T {
        self.0.lock().pop().unwrap_or_default()
    }

    pub fn give(&self, values: impl IntoIterator<Item = T>) {
        let mut idle = self.0.lock();
        let room = MAX_IDLE.max(rayon::current_num_threads()).saturating_sub(idle.len());
        idle.extend(values.into_iter().take(room));
    }

    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let mut value = self.take();
        let result = work(&mut value);
        self.give([value]);
        result
    }
}

/// The decoders and buffers that computing one chunk needs.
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
    /// The decoded pixels of the most recently stored chunks, oldest first.
    cached: Mutex<VecDeque<(ChunkId, Buffer)>>,
    max_cached: usize,
}

impl Buffers {
    /// Creates buffers that cache up to `chunks` chunks. Only an image's sole writer may cache.
    pub fn with_cache(chunks: usize) -> Self {
        Self { max_cached: chunks.min(MAX_CACHED_CHUNKS), ..Self::default() }
    }

    /// Removes a chunk from the cache, and returns it.
    pub fn take_cached(&self, id: ChunkId) -> Option<Buffer> {
        let mut cached = self.cached.lock();
        cached
            .iter()
            .position(|(kept, _)| *kept == id)
            .and_then(|at| cached.remove(at))
            .map(|(_, pixels)| pixels)
    }

    pub fn cache(&self, id: ChunkId, pixels: Buffer) {
        let mut cached = self.cached.lock();
        cached.push_back((id, pixels));
        if cached.len() > self.max_cached {
            self.for_chunks.give(cached.pop_front().map(|(_, pixels)| pixels));
        }
    }

    pub fn clear_cache(&self) {
        self.cached.lock().clear();
    }
}

/// The downsampled pixels of one level's new chunks, up to a limit in bytes.
#[derive(Default)]
pub(super) struct Reductions {
    /// Keyed by chunk number. If there may be other writers, each has a hash of the chunk's stored bytes.
    pub chunks: HashMap<usize, (Option<u64>, Buffer)>,
    room: usize,
}

impl Reductions {
    pub fn with_limit(bytes: usize) -> Self {
        Self { chunks: HashMap::new(), room: bytes.min(MAX_REDUCED_BYTES) }
    }

    pub fn room(&self) -> usize {
        self.room
    }

    /// Reserves `bytes` if there is room, and returns whether there was.
    pub fn try_reserve(&mut self, bytes: usize) -> bool {
        self.room.checked_sub(bytes).map(|left| self.room = left).is_some()
    }
}

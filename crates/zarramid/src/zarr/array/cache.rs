//! Keeps decoded pixels and shard indexes for later reads.
//!
//! Each entry has the version of the file that it came from. Every read opens that file again and compares, so
//! replaced pixels are never served. Pixels lie side by side in a few large segments, of which the oldest is dropped.

use std::any::{Any, TypeId};
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, Weak};

use bytes::{Bytes, BytesMut};
use parking_lot::Mutex;

use twox_hash::XxHash3_64;

use super::stored::StoredArray;
use crate::base::{PerProcess, Result, address_space_left, large_zeroed, serialize};
use crate::storage::FileVersion;

const SEGMENTS: usize = 8;
const MAX_SEGMENT_BYTES: usize = 64 << 20;
/// What an entry takes besides its value.
const ENTRY_BYTES: usize = 512;

/// A cache of decoded chunks for [`Array::with_cache`](crate::Array::with_cache).
///
/// It never serves pixels that have since been replaced, by any program.
#[derive(Clone)]
pub struct ChunkCache(Arc<SharedCache>);

struct SharedCache {
    capacity: usize,
    state: PerProcess<Mutex<CacheState>>,
}

#[derive(Default)]
struct CacheState {
    entries: HashMap<CacheKey, CacheEntry, foldhash::fast::RandomState>,
    /// Oldest first. The first has the number `dropped`.
    segments: VecDeque<CacheSegment>,
    dropped: usize,
    /// The sum of the segments' sizes.
    bytes: usize,
    /// The part of the newest segment that is still free, and its memory if any pixels have needed that yet.
    room: usize,
    free: BytesMut,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct CacheKey {
    array: [u64; 2],
    /// The position of the chunk or shard in its grid.
    cell: usize,
    block: usize,
    kind: TypeId,
}

struct CacheEntry {
    version: FileVersion,
    value: Arc<dyn Any + Send + Sync>,
    segment: usize,
}

struct CacheSegment {
    keys: Vec<CacheKey>,
    bytes: usize,
}

impl ChunkCache {
    /// Returns this process's cache of `bytes`.
    ///
    /// All who ask for one size share one cache, so that many open arrays take no more memory than one. It is freed
    /// with the last of them. A forked process starts with an empty cache.
    pub fn shared(bytes: usize) -> Self {
        static CACHES: Mutex<BTreeMap<usize, Weak<SharedCache>>> = Mutex::new(BTreeMap::new());
        let mut caches = CACHES.lock();
        Self(caches.get(&bytes).and_then(Weak::upgrade).unwrap_or_else(|| {
            let capacity = address_space_left().map_or(bytes, |left| bytes.min(left / 8));
            let cache = Arc::new(SharedCache { capacity, state: PerProcess::new() });
            caches.insert(bytes, Arc::downgrade(&cache));
            cache
        }))
    }
}

/// One read's access to the entries of one array.
#[derive(Clone, Copy)]
pub(super) struct ArrayCache<'a> {
    state: &'a Mutex<CacheState>,
    capacity: usize,
    /// A hash of the array's address and metadata, so that opening it again finds the same entries.
    array: [u64; 2],
    read_bytes: usize,
}

/// The entries for one version of a chunk or shard.
#[derive(Clone, Copy)]
pub(super) struct CellCache<'a> {
    pub cache: ArrayCache<'a>,
    pub cell: usize,
    pub version: FileVersion,
}

impl<'a> ArrayCache<'a> {
    /// Returns `None` for a cache without room.
    pub fn new(ChunkCache(shared): &'a ChunkCache, array: &StoredArray, read_bytes: usize) -> Option<Self> {
        let capacity = Some(shared.capacity).filter(|&capacity| capacity > 0)?;
        let array = *array.observed.id.get_or_init(|| {
            let identity = serialize(&(&array.node.location, &array.node.metadata));
            [0, 1].map(|seed| XxHash3_64::oneshot_with_seed(seed, identity.as_bytes()))
        });
        Some(Self { state: shared.state.get(), capacity, array, read_bytes })
    }

    /// Whether the read adds pixels. A large one would push out all others, and then its own.
    pub fn keeps_pixels(&self) -> bool {
        self.read_bytes <= self.capacity / 2
    }

    fn key<T: Any>(&self, cell: usize, block: usize) -> CacheKey {
        CacheKey { array: self.array, cell, block, kind: TypeId::of::<T>() }
    }

    /// Returns a value of any version, with that version.
    pub fn get<T: Any + Send + Sync>(&self, cell: usize, block: usize) -> Option<(FileVersion, Arc<T>)> {
        let state = self.state.lock();
        let entry = state.entries.get(&self.key::<T>(cell, block))?;
        Some((entry.version, entry.value.clone().downcast().ok()?))
    }
}

impl CellCache<'_> {
    pub fn get<T: Any + Send + Sync>(&self, block: usize) -> Option<Arc<T>> {
        self.cache
            .get(self.cell, block)
            .and_then(|(version, value)| (version == self.version).then_some(value))
    }

    /// Keeps a value that takes about `bytes`.
    pub fn insert<T: Any + Send + Sync>(&self, value: Arc<T>, bytes: usize) {
        let mut state = self.cache.state.lock();
        if let Some(segment) = state.reserve(bytes, self.cache.capacity) {
            state.insert(
                self.cache.key::<T>(self.cell, 0),
                CacheEntry { version: self.version, value, segment },
            );
        }
    }

    /// Keeps the `len` bytes that `decode` writes. Returns `None`, without a call, if they aren't to be kept.
    pub fn insert_pixels(
        &self,
        block: usize,
        len: usize,
        decode: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Option<Arc<Bytes>>> {
        let allocate = || self.cache.state.lock().allocate(len, self.cache.capacity);
        let Some((segment, mut pixels)) = self.cache.keeps_pixels().then(allocate).flatten() else {
            return Ok(None);
        };
        decode(&mut pixels)?;
        let value = Arc::new(pixels.freeze());
        let entry = CacheEntry { version: self.version, value: value.clone(), segment };
        self.cache.state.lock().insert(self.cache.key::<Bytes>(self.cell, block), entry);
        Ok(Some(value))
    }
}

impl CacheState {
    /// Makes room for a value of `len` bytes, and returns the number of its segment.
    fn reserve(&mut self, len: usize, capacity: usize) -> Option<usize> {
        let len = Some(len + ENTRY_BYTES).filter(|&len| len <= capacity)?;
        if len > self.room {
            // Whole multiples leave no room unused when the chunks are large.
            let usual = (capacity / SEGMENTS).min(MAX_SEGMENT_BYTES);
            let bytes = if len > usual / 8 { usual.max(len) / len * len } else { usual };
            while self.bytes + bytes > capacity {
                self.drop_oldest();
            }
            self.segments.push_back(CacheSegment { keys: Vec::new(), bytes });
            (self.bytes, self.room, self.free) = (self.bytes + bytes, bytes, BytesMut::new());
        }
        self.room -= len;
        Some(self.dropped + self.segments.len() - 1)
    }

    fn allocate(&mut self, len: usize, capacity: usize) -> Option<(usize, BytesMut)> {
        let segment = self.reserve(len, capacity)?;
        if self.free.len() < len {
            self.free = Bytes::from(large_zeroed(len + self.room)).into();
        }
        Some((segment, self.free.split_to(len)))
    }

    fn insert(&mut self, key: CacheKey, entry: CacheEntry) {
        if let Some(segment) = entry.segment.checked_sub(self.dropped).map(|at| &mut self.segments[at]) {
            segment.keys.push(key);
            self.entries.insert(key, entry);
        }
    }

    fn drop_oldest(&mut self) {
        let oldest = self.segments.pop_front().expect("the bytes in use are those of the segments");
        for key in oldest.keys {
            if self.entries.get(&key).is_some_and(|entry| entry.segment == self.dropped) {
                self.entries.remove(&key);
            }
        }
        (self.bytes, self.dropped) = (self.bytes - oldest.bytes, self.dropped + 1);
    }
}

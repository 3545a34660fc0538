//! Storing encoded chunks: each as a file, or appended to its shard.
//!
//! A shard holds its chunks in C order, whatever order they are made in. One that is made before
//! its turn waits, encoded; the others go straight to the file, so a shard is never in memory whole.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::ChunkSink;
use super::memory::{Memory, Parked};
use crate::commit::Site;
use crate::error::Result;
use crate::grid::{Dims, Region, volume, zip_with};
use crate::store::NewFile;
use crate::write::plan::Pyramid;
use crate::zarr::ShardIndex;

/// A shard's level, and its index there.
type ShardKey = (usize, Dims);

pub(in crate::write) struct Files<'a> {
    pyramid: &'a Pyramid,
    site: &'a Site,
    write_back: bool,
    memory: &'a Memory,
    shards: Mutex<HashMap<ShardKey, Arc<Mutex<Shard<'a>>>>>,
    files: AtomicU64,
    bytes: AtomicU64,
}

/// A shard that lacks some chunks. A chunk's turn is its place among those that lie within the array.
struct Shard<'a> {
    /// Begun with the first chunk that isn't fill.
    file: Option<NewFile>,
    len: u64,
    index: ShardIndex,
    turn: usize,
    /// Chunks that came early, by turn: their slot in the index, and their bytes.
    early: BTreeMap<usize, Option<(usize, Parked<'a>)>>,
}

impl<'a> Files<'a> {
    /// With `write_back`, files start on their way to disk at once.
    pub fn new(pyramid: &'a Pyramid, site: &'a Site, write_back: bool, memory: &'a Memory) -> Self {
        let (shards, files, bytes) = Default::default();
        Self { pyramid, site, write_back, memory, shards, files, bytes }
    }

    /// How many files have been stored, and their bytes.
    pub fn totals(&self) -> (u64, u64) {
        (self.files.load(Relaxed), self.bytes.load(Relaxed))
    }

    /// Whether no shard is still waiting for chunks.
    pub fn is_drained(&self) -> bool {
        self.shards.lock().is_empty()
    }

    fn create(&self, level: usize, index: &[usize]) -> Result<NewFile> {
        let level = &self.pyramid.levels[level];
        self.site
            .target
            .join(&level.path)
            .join(&level.layout.key(index))
            .create(&self.site.workspace, self.write_back)
    }

    /// Ends a file that has `len` bytes so far with `last`.
    fn finish(&self, mut file: NewFile, len: u64, last: &[u8]) -> Result<()> {
        file.append(last)?;
        file.finish()?;
        self.files.fetch_add(1, Relaxed);
        self.bytes.fetch_add(len + last.len() as u64, Relaxed);
        Ok(())
    }

    fn add_to_shard(
        &self,
        level: usize,
        index: &[usize],
        per_shard: &[usize],
        encoded: Option<&[u8]>,
    ) -> Result<()> {
        let layout = &self.pyramid.levels[level].layout;
        let key = (level, zip_with(index, per_shard, |at, count| at / count));
        let present = layout.chunk_grid().touching(&layout.file_grid().region(&key.1));
        let (turn, slot) = (present.position(index), Region::new(&present.start, per_shard).position(index));
        let empty = || {
            let index = ShardIndex::empty(volume(per_shard));
            Arc::new(Mutex::new(Shard { file: None, len: 0, index, turn: 0, early: BTreeMap::new() }))
        };
        let shard = self.shards.lock().entry(key.clone()).or_insert_with(empty).clone();
        let shard = &mut *shard.lock();

        if turn != shard.turn {
            let park = |bytes: &[u8]| -> Result<_> {
                let mut parked = self.memory.park(bytes.len())?;
                parked.set(bytes)?;
                Ok((slot, parked))
            };
            shard.early.insert(turn, encoded.map(park).transpose()?);
            return Ok(());
        }
        let create = || self.create(level, &key.1);
        encoded.map_or(Ok(()), |bytes| shard.append(slot, bytes, create))?;
        shard.turn += 1;
        while let Some(next) = shard.early.remove(&shard.turn) {
            next.map_or(Ok(()), |(slot, parked)| shard.append(slot, &parked.load()?, create))?;
            shard.turn += 1;
        }
        if shard.turn < present.volume() {
            return Ok(());
        }
        self.shards.lock().remove(&key);
        shard.file.take().map_or(Ok(()), |file| self.finish(file, shard.len, &shard.index.encode()))
    }
}

impl Shard<'_> {
    fn append(&mut self, slot: usize, bytes: &[u8], create: impl FnOnce() -> Result<NewFile>) -> Result<()> {
        let file = self.file.take().map_or_else(create, Ok)?;
        self.file.insert(file).append(bytes)?;
        self.index.set(slot, self.len..self.len + bytes.len() as u64);
        self.len += bytes.len() as u64;
        Ok(())
    }
}

impl ChunkSink for Files<'_> {
    fn store(&self, level: usize, index: &[usize], encoded: Option<&[u8]>) -> Result<()> {
        match (self.pyramid.levels[level].layout.chunks_per_shard(), encoded) {
            (Some(per_shard), _) => self.add_to_shard(level, index, &per_shard, encoded),
            (None, Some(bytes)) => self.finish(self.create(level, index)?, 0, bytes),
            (None, None) => Ok(()),
        }
    }
}

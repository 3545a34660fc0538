//! Finds the bytes of a chunk: its file, or its part of a shard.

use std::ops::Range;
use std::sync::Arc;

use super::cache::{ArrayCache, CellCache};
use super::shard::open_shard;
use super::shard_index::ShardIndex;
use super::stored::{Sharding, StoredArray};
use crate::base::{Dims, Region, Result};
use crate::storage::{OpenFile, ReadHint};

/// An open file, and a chunk's bytes in it. It is `None` for a chunk that isn't stored.
pub(super) type ChunkPlace<'f> = Option<(&'f OpenFile, Range<u64>)>;

/// Keeps the last shard open, along with its index.
pub(super) struct ChunkLocator<'a> {
    array: &'a StoredArray,
    cache: Option<ArrayCache<'a>>,
    shard_position: Option<Dims>,
    shard: Option<(OpenFile, Arc<ShardIndex>)>,
}

impl<'a> ChunkLocator<'a> {
    pub fn new(array: &'a StoredArray, cache: Option<ArrayCache<'a>>) -> Self {
        Self { array, cache, shard_position: None, shard: None }
    }

    /// Calls `visit` with the place of the chunk at `index`. `hint` applies if the chunk is a file of its own.
    pub fn locate<T>(
        &mut self,
        index: &[usize],
        hint: ReadHint,
        visit: impl FnOnce(ChunkPlace) -> Result<T>,
    ) -> Result<T> {
        let Some(sharding) = &self.array.sharding else {
            return visit(self.array.open_file(index, hint)?.as_ref().map(|file| (file, 0..file.len())));
        };
        let (position, slot) = self.array.file_and_slot(index);
        if self.shard_position.as_ref() != Some(&position) {
            (self.shard, self.shard_position) = (self.open(&position, sharding)?, Some(position));
        }
        visit(self.shard.as_ref().and_then(|(file, index)| Some((file, index.get(slot)?))))
    }

    fn open(&self, position: &[usize], sharding: &Sharding) -> Result<Option<(OpenFile, Arc<ShardIndex>)>> {
        let Some(file) = open_shard(self.array, position, sharding)? else { return Ok(None) };
        let cell = self.array.file_grid().cells().position(position);
        let cache = self.cache.and_then(|cache| Some(CellCache { cache, cell, version: file.version()? }));
        if let Some(index) = cache.and_then(|cache| cache.get(0)) {
            return Ok(Some((file, index)));
        }
        let index = Arc::new(ShardIndex::read(self.array, &file, sharding)?);
        cache.inspect(|cache| cache.insert(index.clone(), index.bytes()));
        Ok(Some((file, index)))
    }
}

impl StoredArray {
    /// Returns the indices of the chunks that touch `region`, one file after the other.
    pub(crate) fn chunks_by_file(&self, region: &Region) -> impl Iterator<Item = Dims> + use<> {
        let chunks = self.chunk_grid();
        self.file_grid().split(region.clone()).flat_map(move |part| chunks.touching(&part).indices())
    }
}

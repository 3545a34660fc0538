//! Reading a shard's index, and assembling a new shard.

use super::shard_index::{ABSENT, ShardIndex};
use super::stored::{Sharding, StoredArray};
use crate::base::{ByteOrder, Error, Result};
use crate::kernels::Decoder;
use crate::storage::{OpenFile, ReadHint};

/// An upper bound on the length of a shard with this many `chunks`. A codec may add a little to each.
pub(super) fn max_shard_bytes(chunks: usize, chunk_bytes: usize) -> u64 {
    (chunks as u64).saturating_mul((chunk_bytes + chunk_bytes / 64 + 128) as u64)
}

fn index_len(array: &StoredArray, sharding: &Sharding) -> usize {
    16 * array.slots().volume() + 4 * sharding.index.steps.len()
}

/// Opens the shard at `index` of the file grid, for reading its index. Returns `None` if it isn't stored.
pub(super) fn open_shard(
    array: &StoredArray,
    index: &[usize],
    sharding: &Sharding,
) -> Result<Option<OpenFile>> {
    let hint = if sharding.index_in_front { ReadHint::Start } else { ReadHint::End };
    array.open_file(index, hint(index_len(array, sharding) as u64))
}

impl ShardIndex {
    /// Like [`open_shard`], and reads the index too.
    pub(super) fn open(
        array: &StoredArray,
        index: &[usize],
        sharding: &Sharding,
    ) -> Result<Option<(OpenFile, Self)>> {
        let file = open_shard(array, index, sharding)?;
        file.map(|file| Self::read(array, &file, sharding).map(|index| (file, index))).transpose()
    }

    pub(super) fn read(array: &StoredArray, file: &OpenFile, sharding: &Sharding) -> Result<Self> {
        let (len, slots, mut decoder) =
            (index_len(array, sharding), array.slots().volume(), Decoder::default());
        let damaged =
            |problem: String| Error::damaged(&file.location, format_args!("in the shard's index, {problem}"));
        let at_end = file.len().checked_sub(len as u64).ok_or_else(|| damaged("bytes are missing".into()))?;
        file.read_at(if sharding.index_in_front { 0 } else { at_end }, decoder.input(len))?;
        let bytes = decoder.decode(&sharding.index.steps, 16 * slots).map_err(damaged)?;
        let mut entries: Vec<[u64; 2]> = bytemuck::cast_slice(bytes).to_vec();
        if sharding.index.byte_order == ByteOrder::Big {
            entries.as_flattened_mut().iter_mut().for_each(|number| *number = number.swap_bytes());
        }
        Ok(Self(entries))
    }
}

/// Assembles a shard from encoded chunks, which are written one after another and followed by the index.
pub(crate) struct ShardWriter {
    index: ShardIndex,
    len: u64,
}

impl ShardWriter {
    pub fn new(slots: usize) -> Self {
        Self { index: ShardIndex(vec![ABSENT; slots]), len: 0 }
    }

    /// Records `chunk` in the index, and returns it for the caller to append to the file.
    pub fn add<'c>(&mut self, slot: usize, chunk: &'c [u8]) -> &'c [u8] {
        self.index.0[slot] = [self.len, chunk.len() as u64];
        self.len += chunk.len() as u64;
        chunk
    }

    /// Returns the index and its checksum, or `None` if the shard is empty and shouldn't be stored.
    pub fn footer(&self) -> Option<Vec<u8>> {
        let entries: &[u8] = bytemuck::cast_slice(&self.index.0);
        (self.len > 0).then(|| [entries, &crc_fast::crc32_iscsi(entries).to_le_bytes()].concat())
    }
}

//! Replacing some of the chunks in a stored chunk or shard file.

use super::reader::fetch;
use super::shard::{ShardWriter, max_shard_bytes};
use super::shard_index::ShardIndex;
use super::stored::StoredArray;
use crate::base::{Dims, Error, Result};
use crate::kernels::Decoder;
use crate::storage::{Location, NewFile, OpenFile};

/// The chunks that a shard keeps are copied in batches of about this size.
const COPY_BYTES: usize = 1 << 20;

/// A new version of a chunk or shard file. Chunks that aren't replaced are copied without decoding.
pub(crate) struct FileRewrite<'a> {
    array: &'a StoredArray,
    /// The file's index in the file grid.
    pub file: Dims,
    pub location: Location,
    workspace: &'a Location,
    /// Whether the file will be synced, in which case writeback should start early.
    pub is_durable: bool,
    /// The old shard. Opened only when a chunk is kept, so that a damaged shard can be replaced whole.
    old: Option<Option<(OpenFile, ShardIndex)>>,
    new: Option<NewFile>,
    shard: ShardWriter,
    next_slot: usize,
}

impl<'a> FileRewrite<'a> {
    pub fn new(array: &'a StoredArray, file: &[usize], workspace: &'a Location, is_durable: bool) -> Self {
        let (location, shard) = (array.file(file), ShardWriter::new(array.slots().volume()));
        Self {
            array,
            file: file.into(),
            location,
            workspace,
            is_durable,
            old: None,
            new: None,
            shard,
            next_slot: 0,
        }
    }

    /// Replaces or removes the chunk in `slot`, which must come after those replaced so far.
    pub fn replace(&mut self, slot: usize, encoded: Option<&[u8]>) -> Result<()> {
        self.keep_until(slot)?;
        self.next_slot = slot + 1;
        let Some(bytes) = encoded else { return Ok(()) };
        let bytes = self.shard.add(slot, bytes);
        self.append(bytes)
    }

    /// Returns the new file for the caller to finish, or `None` if no chunk is left.
    pub fn into_file(mut self) -> Result<Option<NewFile>> {
        self.keep_until(self.array.slots().volume())?;
        if let Some(footer) = self.array.sharding.as_ref().and_then(|_| self.shard.footer()) {
            self.append(&footer)?;
        }
        Ok(self.new)
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let max_len = max_shard_bytes(self.array.slots().volume(), self.array.chunk_bytes());
        let create =
            || self.location.create(self.workspace, self.is_durable).map(|file| file.expecting(max_len));
        let file = self.new.take().map_or_else(create, Ok)?;
        self.new.insert(file).append(bytes)
    }

    fn keep_until(&mut self, end: usize) -> Result<()> {
        let (array, slots) = (self.array, self.next_slot..end);
        let Some(sharding) = array.sharding.as_ref().filter(|_| !slots.is_empty()) else { return Ok(()) };
        let (mut decoder, mut kept) = (Decoder::default(), Vec::new());
        let open = || ShardIndex::open(array, &self.file, sharding);
        let old = self.old.take().map_or_else(open, Ok::<_, Error>)?;
        if let Some((file, index)) = &old {
            for (slot, bytes) in slots.filter_map(|slot| Some((slot, index.get(slot)?))) {
                kept.extend_from_slice(self.shard.add(slot, fetch(array, file, bytes, &mut decoder)?));
                if kept.len() >= COPY_BYTES {
                    self.append(&kept)?;
                    kept.clear();
                }
            }
        }
        self.old = Some(old);
        if kept.is_empty() { Ok(()) } else { self.append(&kept) }
    }
}

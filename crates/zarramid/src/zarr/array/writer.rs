//! Changing the chunks of a stored array, in the encoding that its metadata states.

use super::pipeline::CRC32C;
use super::reader::fetch;
use super::shard::ShardIndex;
use super::stored::StoredArray;
use crate::base::{Buffer, ByteOrder, Dims, Error, Result, Vectors, View};
use crate::kernels::{Codec, DecodeStep, Decoder, Encoder, Shuffle};
use crate::storage::{Location, NewFile, OpenFile};

/// Chunks that a shard keeps are written on in pieces of about this size.
const COPY_BYTES: usize = 1 << 20;

/// One thread's means to encode chunks.
pub(crate) struct ChunkWriter {
    encoder: Encoder,
    reordered: Buffer,
}

impl Default for ChunkWriter {
    fn default() -> Self {
        Self { encoder: Encoder::new(Vectors::detect()), reordered: Buffer::default() }
    }
}

impl ChunkWriter {
    /// The compressor for `array`, unless its chunks or shards are in a form that is only read.
    pub fn codec_of(array: &StoredArray) -> Result<(Codec, Shuffle)> {
        let pipeline = &array.pipeline;
        let codec = match pipeline.steps.strip_suffix(&[CRC32C]).unwrap_or(&pipeline.steps) {
            // A blosc frame names its own compressor, so it may be another than the array's.
            [DecodeStep::Blosc] => Some(pipeline.compressor.unwrap_or_default()),
            [] | [DecodeStep::Zstd | DecodeStep::Gzip] => pipeline.compressor,
            _ => None,
        };
        let has_usual_index = array.sharding.as_ref().is_none_or(|sharding| {
            let index = &sharding.index;
            !sharding.index_in_front && index.steps == [CRC32C] && index.byte_order == ByteOrder::Little
        });
        codec.filter(|_| has_usual_index).ok_or_else(|| {
            let form = if has_usual_index { pipeline.names.join(" + ") } else { "such a shard index".into() };
            let problem = format!("an array with {form} is read, but not written. Convert the image first");
            Error::invalid(problem).about(&array.node.location)
        })
    }

    /// What to store for a whole chunk of `array`, given as a plain view; nothing if it holds only fill.
    pub fn encode<'a>(&'a mut self, array: &StoredArray, chunk: &View<'a>) -> Result<Option<&'a [u8]>> {
        if chunk.holds_only(array.fill.bytes()) {
            return Ok(None);
        }
        let (pipeline, (codec, shuffle)) = (&array.pipeline, Self::codec_of(array)?);
        // Copying swaps the bytes of what is called big-endian, which works both ways.
        let stored = chunk.permuted(&pipeline.axis_order).with_byte_order(pipeline.byte_order);
        let stored = if stored.is_plain() { stored } else { stored.copied_to(&mut self.reordered) };
        self.encoder.encode(&stored, codec, shuffle, pipeline.has_checksum()).map(Some)
    }
}

/// The next state of a chunk's or shard's file. Chunks that aren't replaced are kept, and not decoded.
pub(crate) struct FileRewrite<'a> {
    array: &'a StoredArray,
    /// Its place in the array's grid of files.
    pub file: Dims,
    pub location: Location,
    workspace: &'a Location,
    /// Whether it will be synced, so that its bytes had better start on their way to disk.
    pub is_durable: bool,
    /// Opened when the first chunk is kept, so that a damaged shard can be replaced whole.
    old: Option<Option<(OpenFile, ShardIndex)>>,
    /// Begun with the first bytes.
    new: Option<NewFile>,
    index: ShardIndex,
    next_slot: usize,
    len: u64,
}

impl<'a> FileRewrite<'a> {
    pub fn new(array: &'a StoredArray, file: &[usize], workspace: &'a Location, is_durable: bool) -> Self {
        let (location, index) = (array.file(file), ShardIndex::empty(array.slots().volume()));
        Self {
            array,
            file: file.into(),
            location,
            workspace,
            is_durable,
            old: None,
            new: None,
            index,
            next_slot: 0,
            len: 0,
        }
    }

    /// Replaces or removes the chunk in `slot`, which must come after those replaced so far.
    pub fn replace(&mut self, slot: usize, encoded: Option<&[u8]>) -> Result<()> {
        self.keep_until(slot)?;
        self.next_slot = slot + 1;
        let Some(bytes) = encoded else { return Ok(()) };
        self.index.set(slot, self.len..self.len + bytes.len() as u64);
        self.append(bytes)
    }

    /// The new file, still to be finished; `None` if no chunk is left, so that there should be none.
    pub fn into_file(mut self) -> Result<Option<NewFile>> {
        self.keep_until(self.array.slots().volume())?;
        if self.new.is_some() && self.array.sharding.is_some() {
            self.append(&self.index.encode())?;
        }
        Ok(self.new)
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let file =
            self.new.take().map_or_else(|| self.location.create(self.workspace, self.is_durable), Ok)?;
        self.len += bytes.len() as u64;
        self.new.insert(file).append(bytes)
    }

    fn keep_until(&mut self, end: usize) -> Result<()> {
        let (array, slots) = (self.array, self.next_slot..end);
        let Some(sharding) = array.sharding.as_ref().filter(|_| !slots.is_empty()) else { return Ok(()) };
        let (mut decoder, mut kept) = (Decoder::default(), Vec::new());
        let open = || ShardIndex::open(array, &self.file, sharding, &mut decoder);
        let old = self.old.take().map_or_else(open, Ok::<_, Error>)?;
        if let Some((file, index)) = &old {
            for (slot, bytes) in slots.filter_map(|slot| Some((slot, index.get(slot)?))) {
                let start = self.len + kept.len() as u64;
                kept.extend_from_slice(fetch(array, file, bytes, &mut decoder)?);
                self.index.set(slot, start..self.len + kept.len() as u64);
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

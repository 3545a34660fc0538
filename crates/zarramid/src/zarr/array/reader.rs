//! Reading an array's chunks.

use std::borrow::BorrowMut;
use std::ops::Range;

use super::shard_index::ShardIndex;
use super::stored::{Sharding, StoredArray};
use crate::base::{Buffer, Dims, Error, Region, Result, View, ViewMut, inverse, permuted};
use crate::kernels::Decoder;
use crate::storage::{Location, OpenFile, ReadHint};

pub(super) const MAX_TEXT_BYTES: usize = 256 << 20;

/// A chunk reader for one thread. Keeps the last shard open, along with its index.
pub(crate) struct ChunkReader<'a, D = Decoder> {
    pub(super) array: &'a StoredArray,
    decoder: D,
    shard_position: Option<Dims>,
    shard: Option<(OpenFile, ShardIndex)>,
}

impl<'a> ChunkReader<'a> {
    pub fn new(array: &'a StoredArray) -> Self {
        Self::with_decoder(array, Decoder::default())
    }

    /// An upper bound on the memory that a reader of `array` uses.
    pub fn memory(array: &StoredArray) -> usize {
        let download = usize::from(array.node.location.capabilities().part_bytes.is_some())
            * Decoder::bound(array.chunk_bytes());
        Decoder::memory(array.chunk_bytes()) + download
    }
}

impl<'a, D: BorrowMut<Decoder>> ChunkReader<'a, D> {
    pub fn with_decoder(array: &'a StoredArray, decoder: D) -> Self {
        Self { array, decoder, shard_position: None, shard: None }
    }

    /// Decodes the chunk at `index`, including any padding. An absent chunk reads as the fill value.
    pub fn chunk(&mut self, index: &[usize]) -> Result<View<'_>> {
        let array = self.array;
        Ok(self.stored(index)?.unwrap_or_else(|| array.fill.as_source(&array.chunks)))
    }

    /// Like [`Self::chunk`], but returns `None` if the chunk isn't stored.
    pub fn stored(&mut self, index: &[usize]) -> Result<Option<View<'_>>> {
        let array = self.array;
        if self.encoded(index)?.is_none() {
            return Ok(None);
        }
        self.decode(|| array.file(&array.file_and_slot(index).0)).map(Some)
    }

    /// Decodes the chunk at these bytes of a file. Without any, it is the fill value.
    pub(super) fn decoded(&mut self, place: Option<(&OpenFile, Range<u64>)>) -> Result<View<'_>> {
        let array = self.array;
        let Some((file, bytes)) = place else { return Ok(array.fill.as_source(&array.chunks)) };
        fetch(array, file, bytes, self.decoder.borrow_mut())?;
        self.decode(|| file.location.clone())
    }

    /// Decodes the decoder's input, which has come from `file`.
    fn decode(&mut self, file: impl FnOnce() -> Location) -> Result<View<'_>> {
        let (array, pipeline) = (self.array, &self.array.pipeline);
        let pixels = self.decoder.borrow_mut().decode(&pipeline.steps, array.chunk_bytes());
        let pixels = pixels.map_err(|problem| undecodable(&file(), problem))?;
        let stored_shape: Dims = permuted(&array.chunks, &pipeline.axis_order);
        let stored = View::dense(pixels, array.dtype, &stored_shape).with_byte_order(pipeline.byte_order);
        Ok(stored.permuted(&inverse(&pipeline.axis_order)))
    }

    /// Reads the encoded bytes of the chunk at `index`, if it is stored.
    pub fn encoded(&mut self, index: &[usize]) -> Result<Option<&[u8]>> {
        let array = self.array;
        let Some(sharding) = &array.sharding else {
            let file = array.open_file(index, ReadHint::Whole)?;
            return file
                .map(|file| fetch(array, &file, 0..file.len(), self.decoder.borrow_mut()))
                .transpose();
        };
        let place = self.seek(sharding, index)?.zip(self.shard.as_ref());
        place.map(|(bytes, (file, _))| fetch(array, file, bytes, self.decoder.borrow_mut())).transpose()
    }

    /// Reads `region` into `buffer`, in C order. Calls `check` before each chunk, to allow cancelling.
    pub fn gather<'b>(
        &mut self,
        region: &Region,
        buffer: &'b mut Buffer,
        check: impl Fn() -> Result<()>,
    ) -> Result<View<'b>> {
        let (chunks, dtype) = (self.array.chunk_grid(), self.array.dtype);
        let bytes = buffer.reset(region.volume() * dtype.size());
        let mut gathered = ViewMut::dense(bytes, dtype, &region.shape);
        for index in chunks.touching(region).indices() {
            check()?;
            let (chunk, pixels) = (chunks.region(&index), self.chunk(&index)?);
            let part = chunk.intersect(region);
            gathered.part(&part.relative_to(region)).copy_from(&pixels.part(&part.relative_to(&chunk)));
        }
        Ok(View::dense(bytes, dtype.numeric(), &region.shape))
    }

    /// Whether the chunk at `index` is stored. Only a shard's index is read.
    pub fn is_stored(&mut self, index: &[usize]) -> Result<bool> {
        match &self.array.sharding {
            Some(sharding) => Ok(self.seek(sharding, index)?.is_some()),
            None => Ok(self.array.open_file(index, ReadHint::Start(1))?.is_some()),
        }
    }

    /// Opens the shard that holds the chunk at `index`, and returns the chunk's byte range.
    fn seek(&mut self, sharding: &Sharding, index: &[usize]) -> Result<Option<Range<u64>>> {
        let array = self.array;
        let (shard_position, slot) = array.file_and_slot(index);
        if self.shard_position.as_ref() != Some(&shard_position) {
            self.shard = ShardIndex::open(array, &shard_position, sharding, self.decoder.borrow_mut())?;
            self.shard_position = Some(shard_position);
        }
        Ok(self.shard.as_ref().and_then(|(_, index)| index.get(slot)))
    }
}

pub(super) fn undecodable(file: &Location, problem: String) -> Error {
    Error::damaged(file, format_args!("a chunk can't be decoded: {problem}"))
}

/// Reads one chunk's `bytes` of `file` into the decoder.
pub(super) fn fetch<'d>(
    array: &StoredArray,
    file: &OpenFile,
    bytes: Range<u64>,
    decoder: &'d mut Decoder,
) -> Result<&'d [u8]> {
    let len = (bytes.end - bytes.start) as usize;
    let max_bytes = if array.is_text { MAX_TEXT_BYTES } else { array.chunk_bytes() };
    if bytes.end > file.len() || len > Decoder::bound(max_bytes) {
        return Err(undecodable(&file.location, format!("its length of {len} bytes is impossible")));
    }
    let input = decoder.input(len);
    file.read_at(bytes.start, input)?;
    Ok(input)
}

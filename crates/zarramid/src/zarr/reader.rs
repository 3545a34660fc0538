//! Reading an array's chunks.

use std::ops::Range;

use super::stored::Sharding;
use super::{ShardIndex, StoredArray};
use crate::codec::Decoder;
use crate::error::{Error, Result};
use crate::grid::{Dims, Region, inverse, permuted, volume, zip_with};
use crate::pixel::View;
use crate::store::OpenFile;

/// One thread's reader. It keeps the last shard open, with its index.
pub(crate) struct ChunkReader<'a> {
    array: &'a StoredArray,
    decoder: Decoder,
    shard_at: Option<Dims>,
    shard: Option<(OpenFile, ShardIndex)>,
}

impl<'a> ChunkReader<'a> {
    pub fn new(array: &'a StoredArray) -> Self {
        Self { array, decoder: Decoder::default(), shard_at: None, shard: None }
    }

    /// The most memory that a reader of `array` holds.
    pub fn memory(array: &StoredArray) -> usize {
        2 * Decoder::bound(volume(&array.chunks) * array.dtype.size())
    }

    /// The whole chunk at `index`, with any part beyond the array's edge; fill if it isn't stored.
    pub fn chunk(&mut self, index: &[usize]) -> Result<View<'_>> {
        let array = self.array;
        // Of the array's own type: `Fill::repeated` would make a bool a byte.
        let fill = || View::strided(array.fill.bytes(), 0, array.dtype, &array.chunks, &vec![0; index.len()]);
        self.stored(index)?.map_or_else(fill, Ok)
    }

    /// The whole chunk at `index`, if it is stored.
    pub fn stored(&mut self, index: &[usize]) -> Result<Option<View<'_>>> {
        let array = self.array;
        let Some(sharding) = &array.sharding else {
            let file = array.file(index).open()?;
            return file.map(|file| decode(array, &file, 0..file.len(), &mut self.decoder)).transpose();
        };
        let place = self.seek(sharding, index)?.zip(self.shard.as_ref());
        place.map(|(bytes, (file, _))| decode(array, file, bytes, &mut self.decoder)).transpose()
    }

    /// Whether the chunk at `index` is stored. Only a shard's index is read.
    pub fn is_stored(&mut self, index: &[usize]) -> Result<bool> {
        match &self.array.sharding {
            Some(sharding) => Ok(self.seek(sharding, index)?.is_some()),
            None => self.array.file(index).exists(),
        }
    }

    /// Opens the shard of the chunk at `index`, and returns where in it the chunk lies.
    fn seek(&mut self, sharding: &Sharding, index: &[usize]) -> Result<Option<Range<u64>>> {
        let array = self.array;
        let slots = Region::whole(&zip_with(&sharding.shape, &array.chunks, |shard, chunk| shard / chunk));
        let shard_at = zip_with(index, &slots.shape, |at, count| at / count);
        if self.shard_at.as_ref() != Some(&shard_at) {
            let read_index =
                |file| Ok((ShardIndex::read(&file, sharding, slots.volume(), &mut self.decoder)?, file));
            let opened: Result<_> = array.file(&shard_at).open()?.map(read_index).transpose();
            self.shard = opened?.map(|(index, file)| (file, index));
            self.shard_at = Some(shard_at);
        }
        let slot = slots.position(&zip_with(index, &slots.shape, |at, count| at % count));
        Ok(self.shard.as_ref().and_then(|(_, index)| index.get(slot)))
    }
}

fn decode<'d>(
    array: &StoredArray,
    file: &OpenFile,
    bytes: Range<u64>,
    decoder: &'d mut Decoder,
) -> Result<View<'d>> {
    let damaged =
        |problem: String| Error::damaged(&file.location, format_args!("a chunk can't be decoded: {problem}"));
    let (pipeline, expected) = (&array.pipeline, volume(&array.chunks) * array.dtype.size());
    let len = (bytes.end - bytes.start) as usize;
    if bytes.end > file.len() || len > Decoder::bound(expected) {
        return Err(damaged(format!("it can't be {len} bytes long")));
    }
    file.read_at(bytes.start, decoder.input(len))?;
    let pixels = decoder.decode(&pipeline.steps, expected).map_err(damaged)?;
    let stored_shape: Dims = permuted(&array.chunks, &pipeline.axis_order);
    let stored = View::dense(pixels, array.dtype, &stored_shape).with_byte_order(pipeline.byte_order);
    Ok(stored.permuted(&inverse(&pipeline.axis_order)))
}

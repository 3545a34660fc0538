//! Reading windows of an array: decodes only the blosc blocks that they touch, and keeps those in a cache.

use std::cell::Cell;
use std::collections::HashMap;
use std::ops::Range;

use bytes::Bytes;
use parking_lot::Mutex;

use super::cache::{ArrayCache, CellCache, ChunkCache};
use super::locate::{ChunkLocator, ChunkPlace};
use super::open_chunk::OpenChunk;
use super::read_ahead::read_ahead;
use super::reader::{decode, fetch};
use super::stored::StoredArray;
use crate::base::{Buffer, Dims, Region, Result, View, inverse, zip_with};
use crate::kernels::Decoder;
use crate::storage::ReadHint;

/// A thread keeps buffers of up to this size for its next read, since fresh memory costs as much as a small read.
const MAX_IDLE_BYTES: usize = 8 << 20;

thread_local! {
    static IDLE: Cell<Option<BlockDecoder>> = const { Cell::new(None) };
}

/// The parts of a read, which know what they want of each chunk.
pub(crate) trait Windows {
    fn wants(&self, chunk: &[usize], piece: &Region) -> bool;

    /// Takes a wanted `piece` of a chunk. It may reach beyond the array's edge.
    fn receive(&mut self, chunk: &[usize], piece: &Region, pixels: &View) -> Result<()>;
}

/// A reader of windows for one thread.
pub(crate) struct WindowReader<'a> {
    pub array: &'a StoredArray,
    cache: Option<ArrayCache<'a>>,
    locator: ChunkLocator<'a>,
    /// `None` only during drop.
    decoder: Option<BlockDecoder>,
}

#[derive(Default)]
struct BlockDecoder {
    decoder: Decoder,
    /// The last block that didn't go into the cache.
    block: Buffer,
}

impl<'a> WindowReader<'a> {
    /// Creates a reader for one thread of a read that decodes about `read_bytes` in all.
    pub fn new(array: &'a StoredArray, cache: Option<&'a ChunkCache>, read_bytes: usize) -> Self {
        // Files of plain pixels may be changed through a memory map, which need not change their times.
        let cache = cache.filter(|_| !array.pipeline.steps.is_empty() || array.node.location.is_remote());
        let cache = cache.and_then(|cache| ArrayCache::new(cache, array, read_bytes));
        let decoder = Some(IDLE.take().unwrap_or_default());
        Self { array, cache, locator: ChunkLocator::new(array, cache), decoder }
    }

    /// Gives `windows` what they want of these `chunks`. Those of one shard should come in a row.
    pub fn read(&mut self, mut chunks: impl Iterator<Item = Dims>, windows: &mut dyn Windows) -> Result<()> {
        let Self { array, cache, locator, decoder } = self;
        let (decoder, cells) = (decoder.get_or_insert_default(), array.chunk_grid().cells());
        let cache_of = |index: &[usize], place: &ChunkPlace| {
            Some(CellCache {
                cache: (*cache)?,
                cell: cells.position(index),
                version: place.as_ref()?.0.version()?,
            })
        };
        if !array.node.location.is_remote() {
            return chunks.try_for_each(|index| {
                locator.locate(&index, ReadHint::Whole, |place| {
                    let (cache, chunk) = (cache_of(&index, &place), ChunkPieces::new(array, &index));
                    decoder.deliver_blocks(&chunk, place, cache, windows)
                })
            });
        }
        // A cached chunk is held until its version is confirmed, since the cache may drop it meanwhile.
        let held = Mutex::new(HashMap::new());
        let hold = |index: &[usize]| {
            let (version, pixels) = cache.as_ref()?.get::<Bytes>(cells.position(index), 0)?;
            held.lock().insert(cells.position(index), (version, pixels));
            Some(version)
        };
        read_ahead(array, chunks, &hold, &mut |index, place| {
            let (cache, chunk) = (cache_of(index, &place), ChunkPieces::new(array, index));
            let held = held.lock().remove(&cells.position(index));
            match (held, cache, place) {
                (Some((version, pixels)), Some(cache), _) if version == cache.version => {
                    chunk.deliver(0..pixels.len(), &pixels, windows)
                }
                // Fetching a chunk again costs more than decoding all of it now.
                (_, Some(cache), Some((file, bytes))) if cache.cache.keeps_pixels() => {
                    fetch(array, file, bytes, &mut decoder.decoder)?;
                    let pixels = decode(array, &mut decoder.decoder, || file.location.clone())?;
                    cache.insert_pixels(0, pixels.len(), |out| {
                        out.copy_from_slice(pixels);
                        Ok(())
                    })?;
                    chunk.deliver(0..pixels.len(), pixels, windows)
                }
                (_, _, place) => decoder.deliver_blocks(&chunk, place, None, windows),
            }
        })
    }
}

impl Drop for WindowReader<'_> {
    fn drop(&mut self) {
        IDLE.set(
            self.decoder.take().filter(|it| it.decoder.capacity() + it.block.capacity() <= MAX_IDLE_BYTES),
        );
    }
}

/// Maps the decoded bytes of a chunk to boxes of the array.
struct ChunkPieces<'a> {
    array: &'a StoredArray,
    index: &'a [usize],
    /// The chunk with its padding, and with the axes in their stored order.
    stored: Region,
    to_array_order: Dims,
}

impl<'a> ChunkPieces<'a> {
    fn new(array: &'a StoredArray, index: &'a [usize]) -> Self {
        let whole = Region::new(&zip_with(index, &array.chunks, |at, length| at * length), &array.chunks);
        let order = &array.pipeline.axis_order;
        Self { array, index, stored: whole.permuted(order), to_array_order: inverse(order) }
    }

    fn boxes(&self, bytes: Range<usize>) -> impl Iterator<Item = Region> {
        self.stored.boxes_at(bytes.start / self.array.dtype.size()..bytes.end / self.array.dtype.size())
    }

    fn is_wanted(&self, stored: &Region, windows: &dyn Windows) -> bool {
        windows.wants(self.index, &stored.permuted(&self.to_array_order))
    }

    /// Gives `windows` what they want of `pixels`, which are these `bytes` of the chunk.
    fn deliver(&self, bytes: Range<usize>, pixels: &[u8], windows: &mut dyn Windows) -> Result<()> {
        let (Self { array, to_array_order, .. }, mut start) = (self, 0);
        for piece in self.boxes(bytes) {
            if self.is_wanted(&piece, windows) {
                let view = array.stored_view(&pixels[start..], &piece.shape);
                windows.receive(self.index, &piece.permuted(to_array_order), &view)?;
            }
            start += piece.volume() * array.dtype.size();
        }
        Ok(())
    }
}

impl BlockDecoder {
    fn deliver_blocks(
        &mut self,
        pieces: &ChunkPieces,
        place: ChunkPlace,
        cache: Option<CellCache>,
        windows: &mut dyn Windows,
    ) -> Result<()> {
        let array = pieces.array;
        let Some((file, bytes)) = place else {
            let whole = pieces.stored.permuted(&pieces.to_array_order);
            return windows.receive(pieces.index, &whole, &array.fill.as_source(&array.chunks));
        };
        let mut chunk = OpenChunk::new(array, file, bytes, cache, &mut self.decoder)?;
        for (number, range) in chunk.blocks().enumerate() {
            if !pieces.boxes(range.clone()).any(|piece| pieces.is_wanted(&piece, windows)) {
                continue;
            }
            let mut cached = cache.and_then(|cache| cache.get::<Bytes>(number));
            if let (None, Some(cache)) = (&cached, cache) {
                let decode = |out: &mut [u8]| chunk.decode_into(number, &mut self.decoder, out);
                cached = cache.insert_pixels(number, range.len(), decode)?;
            }
            let pixels: &[u8] = match &cached {
                Some(pixels) => pixels,
                None if !chunk.has_blocks() => chunk.decode_whole(&mut self.decoder)?,
                None => {
                    let block = self.block.reset(range.len());
                    chunk.decode_into(number, &mut self.decoder, block).map(|()| block)?
                }
            };
            pieces.deliver(range, pixels, windows)?;
        }
        Ok(())
    }
}

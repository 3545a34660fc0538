//! Reading an array's chunks.

use std::borrow::BorrowMut;
use std::ops::Range;

use super::locate::{ChunkLocator, ChunkPlace};
use super::read_ahead::read_ahead;
use super::stored::StoredArray;
use crate::base::{Buffer, Dims, Error, Region, Result, View, ViewMut, inverse, permuted};
use crate::kernels::Decoder;
use crate::storage::{Location, OpenFile, ReadHint};

pub(super) const MAX_TEXT_BYTES: usize = 256 << 20;

/// A reader of whole chunks for one thread.
pub(crate) struct ChunkReader<'a, D = Decoder> {
    array: &'a StoredArray,
    decoder: D,
    locator: ChunkLocator<'a>,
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
        Self { array, decoder, locator: ChunkLocator::new(array, None) }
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
        self.decode_input(|| array.file(&array.file_and_slot(index).0)).map(Some)
    }

    /// Passes each chunk that touches `region` to `receive` with its index, in any order.
    pub fn each_chunk(
        &mut self,
        region: &Region,
        mut receive: impl FnMut(&[usize], &View) -> Result<()>,
    ) -> Result<()> {
        let array = self.array;
        if array.node.location.is_remote() {
            let visit = &mut |index: &[usize], place: ChunkPlace| receive(index, &self.decoded(place)?);
            return read_ahead(array, array.chunks_by_file(region), &|_| None, visit);
        }
        array
            .chunk_grid()
            .touching(region)
            .indices()
            .try_for_each(|index| receive(&index, &self.chunk(&index)?))
    }

    fn decoded(&mut self, place: ChunkPlace) -> Result<View<'_>> {
        let array = self.array;
        let Some((file, bytes)) = place else { return Ok(array.fill.as_source(&array.chunks)) };
        fetch(array, file, bytes, self.decoder.borrow_mut())?;
        self.decode_input(|| file.location.clone())
    }

    fn decode_input(&mut self, file: impl FnOnce() -> Location) -> Result<View<'_>> {
        let array = self.array;
        let stored_shape: Dims = permuted(&array.chunks, &array.pipeline.axis_order);
        Ok(array.stored_view(decode(array, self.decoder.borrow_mut(), file)?, &stored_shape))
    }

    /// Reads the encoded bytes of the chunk at `index`, if it is stored.
    pub fn encoded(&mut self, index: &[usize]) -> Result<Option<&[u8]>> {
        let (array, decoder) = (self.array, self.decoder.borrow_mut());
        self.locator.locate(index, ReadHint::Whole, |place| {
            place.map(|(file, bytes)| fetch(array, file, bytes, decoder)).transpose()
        })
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
        self.locator.locate(index, ReadHint::Start(1), |place| Ok(place.is_some()))
    }
}

impl StoredArray {
    /// Returns a view, with the array's own order of axes, of decoded `pixels` that have `stored_shape`.
    pub(super) fn stored_view<'p>(&self, pixels: &'p [u8], stored_shape: &[usize]) -> View<'p> {
        let stored = View::dense(pixels, self.dtype, stored_shape).with_byte_order(self.pipeline.byte_order);
        stored.permuted(&inverse(&self.pipeline.axis_order))
    }
}

/// Decodes the decoder's input, which is a chunk from `file`.
pub(super) fn decode<'d>(
    array: &StoredArray,
    decoder: &'d mut Decoder,
    file: impl FnOnce() -> Location,
) -> Result<&'d [u8]> {
    decoder
        .decode(&array.pipeline.steps, array.chunk_bytes())
        .map_err(|problem| undecodable(&file(), problem))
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

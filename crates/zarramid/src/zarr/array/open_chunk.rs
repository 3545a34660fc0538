//! Decoding single blosc blocks of a stored chunk, without giving up its checksum.

use std::ops::Range;
use std::sync::Arc;

use crc_fast::crc32_iscsi;

use super::cache::CellCache;
use super::reader::{decode, fetch, undecodable};
use super::stored::StoredArray;
use crate::base::Result;
use crate::kernels::{BloscFrame, Decoder};
use crate::storage::OpenFile;

/// What reading a whole chunk has shown about its blocks.
struct ChunkLayout {
    /// `None` for a chunk that can only be decoded whole, as one block.
    frame: Option<BloscFrame>,
    /// The chunk's own checksum covers all of it. These let one block be read again, and still be checked.
    checksums: Vec<u32>,
}

/// A stored chunk that is being read.
pub(super) struct OpenChunk<'a> {
    array: &'a StoredArray,
    file: &'a OpenFile,
    bytes: Range<u64>,
    layout: Arc<ChunkLayout>,
    /// Whether the decoder's input is the whole chunk.
    is_loaded: bool,
}

impl<'a> OpenChunk<'a> {
    /// Reads the chunk and verifies its checksums, unless its layout is in the cache.
    pub fn new(
        array: &'a StoredArray,
        file: &'a OpenFile,
        bytes: Range<u64>,
        cache: Option<CellCache>,
        decoder: &mut Decoder,
    ) -> Result<Self> {
        if let Some(layout) = cache.and_then(|cache| cache.get(0)) {
            return Ok(Self { array, file, bytes, layout, is_loaded: false });
        }
        fetch(array, file, bytes.clone(), decoder)?;
        let frame = decoder.frame(&array.pipeline.steps, array.chunk_bytes(), array.dtype.size());
        let frame = frame.map_err(|problem| undecodable(&file.location, problem))?;
        let cache = cache.filter(|it| it.cache.keeps_pixels());
        let blocks = frame.iter().filter(|_| cache.is_some()).flat_map(|frame| &frame.blocks);
        let checksums = Vec::from_iter(blocks.map(|block| crc32_iscsi(&decoder.output()[block.clone()])));
        let layout = Arc::new(ChunkLayout { frame, checksums });
        cache.inspect(|cache| cache.insert(layout.clone(), 24 * layout.checksums.len()));
        Ok(Self { array, file, bytes, layout, is_loaded: true })
    }

    /// Whether the chunk has blocks of its own. Otherwise it counts as one block.
    pub fn has_blocks(&self) -> bool {
        self.layout.frame.is_some()
    }

    /// Returns the decoded bytes that each block holds.
    pub fn blocks(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let (layout, len) = (self.layout.clone(), self.array.chunk_bytes());
        let count = layout.frame.as_ref().map_or(1, |frame| frame.blocks.len());
        (0..count).map(move |number| layout.frame.as_ref().map_or(0..len, |frame| frame.decoded(number)))
    }

    pub fn decode_whole<'d>(&mut self, decoder: &'d mut Decoder) -> Result<&'d [u8]> {
        if !std::mem::take(&mut self.is_loaded) {
            fetch(self.array, self.file, self.bytes.clone(), decoder)?;
        }
        decode(self.array, decoder, || self.file.location.clone())
    }

    pub fn decode_into(&mut self, number: usize, decoder: &mut Decoder, out: &mut [u8]) -> Result<()> {
        let Some(frame) = &self.layout.frame else {
            return self.decode_whole(decoder).map(|pixels| out.copy_from_slice(pixels));
        };
        let mut stored = frame.blocks[number].clone();
        if !self.is_loaded {
            let input = decoder.input(stored.len());
            self.file.read_at(self.bytes.start + stored.start as u64, input)?;
            if crc32_iscsi(input) != self.layout.checksums[number] {
                return Err(undecodable(
                    &self.file.location,
                    "it has changed since it was first read".into(),
                ));
            }
            stored = 0..stored.len();
        }
        decoder
            .decode_block(frame, number, stored, out)
            .map_err(|problem| undecodable(&self.file.location, problem))
    }
}

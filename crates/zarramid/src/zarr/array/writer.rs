//! Encoding chunks. Every write of an image goes through `ChunkWriter`.

use super::layout::ArrayLayout;
use super::pipeline::{CRC32C, Pipeline};
use super::stored::StoredArray;
use crate::base::{Buffer, ByteOrder, Error, Fill, Region, Result, Vectors, View, ViewMut, volume};
use crate::kernels::{Codec, DecodeStep, Encoder, Shuffle};

/// How the chunks of one array are stored.
#[derive(Clone, Copy)]
pub(crate) struct ChunkEncoding<'a> {
    shape: &'a [usize],
    fill: Fill,
    pub codec: Codec,
    shuffle: Shuffle,
    checksum: bool,
    /// Set for an existing array, whose axis order or byte order may differ from the usual one.
    pipeline: Option<&'a Pipeline>,
}

impl ArrayLayout {
    pub fn encoding(&self) -> ChunkEncoding<'_> {
        let Self { fill, codec, shuffle, checksum, .. } = *self;
        ChunkEncoding { shape: &self.chunks, fill, codec, shuffle, checksum, pipeline: None }
    }
}

impl StoredArray {
    /// Returns the encoding that the metadata states, or an error if zarramid can only read it.
    pub fn encoding(&self) -> Result<ChunkEncoding<'_>> {
        let pipeline = &self.pipeline;
        let codec = match pipeline.steps.strip_suffix(&[CRC32C]).unwrap_or(&pipeline.steps) {
            // Each blosc frame names its compressor, so it may differ from the one in the metadata.
            [DecodeStep::Blosc] => Some(pipeline.compressor.unwrap_or_default()),
            [] | [DecodeStep::Zstd | DecodeStep::Gzip] => pipeline.compressor,
            _ => None,
        };
        let has_usual_index = self.sharding.as_ref().is_none_or(|sharding| {
            let index = &sharding.index;
            !sharding.index_in_front && index.steps == [CRC32C] && index.byte_order == ByteOrder::Little
        });
        let (codec, shuffle) = codec.filter(|_| has_usual_index).ok_or_else(|| {
            let form =
                if has_usual_index { pipeline.names.join(" + ") } else { "this kind of shard index".into() };
            let problem =
                format!("an array with {form} can be read, but not written. Convert the image first");
            Error::invalid(problem).at(&self.node.location)
        })?;
        let (shape, fill, checksum) = (&self.chunks, self.fill, pipeline.has_checksum());
        Ok(ChunkEncoding { shape, fill, codec, shuffle, checksum, pipeline: Some(pipeline) })
    }
}

/// A chunk encoder with reusable buffers, for one thread.
pub(crate) struct ChunkWriter {
    encoder: Encoder,
    padded: Buffer,
    reordered: Buffer,
}

impl Default for ChunkWriter {
    fn default() -> Self {
        Self::new(Vectors::detect())
    }
}

impl ChunkWriter {
    pub fn new(vectors: Vectors) -> Self {
        Self { encoder: Encoder::new(vectors), padded: Buffer::default(), reordered: Buffer::default() }
    }

    /// Pads and encodes `chunk`. Returns `None` if it holds only the fill value.
    ///
    /// Some codecs call `on_read` with the number of bytes read so far, while those are still in cache.
    pub fn encode<'a>(
        &'a mut self,
        encoding: ChunkEncoding,
        chunk: &View<'a>,
        on_read: &mut dyn FnMut(usize),
    ) -> Result<Option<&'a [u8]>> {
        let ChunkEncoding { shape, fill, codec, shuffle, checksum, pipeline } = encoding;
        if chunk.holds_only(fill.bytes()) {
            return Ok(None);
        }
        let mut chunk = chunk.clone();
        if chunk.shape() != shape {
            // Zarr stores edge chunks at full size.
            let (dtype, bytes) = (chunk.dtype(), self.padded.reset(volume(shape) * chunk.dtype().size()));
            let mut whole = ViewMut::dense(bytes, dtype, shape);
            whole.copy_from(&fill.repeated(shape));
            whole.part(&Region::whole(chunk.shape())).copy_from(&chunk);
            chunk = View::dense(bytes, dtype, shape);
        }
        if let Some(pipeline) = pipeline {
            // Copying a view that is marked big-endian swaps its bytes, which works in both directions.
            let stored = chunk.permuted(&pipeline.axis_order).with_byte_order(pipeline.byte_order);
            chunk = if stored.is_plain() { stored } else { stored.copied_to(&mut self.reordered) };
        }
        self.encoder.encode_with_progress(&chunk, codec, shuffle, checksum, on_read).map(Some)
    }
}

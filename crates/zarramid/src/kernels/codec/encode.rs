//! Encoding chunks, with buffers and contexts that last from one chunk to the next.

use std::io::{Cursor, Write};

use super::blosc::{self, FrameWriter, StreamCompressor};
use super::native;
use super::settings::{Codec, Compressor, Shuffle};
use crate::base::{Buffer, Error, ErrorKind, Result, Vectors, View, volume};

/// One thread's encoder.
pub(crate) struct Encoder {
    vectors: Vectors,
    streams: StreamCompressor,
    scratch: Buffer,
    out: Buffer,
}

impl Encoder {
    pub fn new(vectors: Vectors) -> Self {
        Self {
            vectors,
            streams: StreamCompressor::default(),
            scratch: Buffer::default(),
            out: Buffer::default(),
        }
    }

    /// About the most memory that an encoder holds for chunks of `chunk_bytes`.
    pub fn memory(codec: Codec, chunk_bytes: usize) -> usize {
        // Zstd's tables grow with its level, and are sized to the input.
        let tables = match (codec.compressor, codec.level) {
            (Compressor::BloscZstd, 2..) => 16 * chunk_bytes.min(blosc::BLOCK),
            (Compressor::Zstd, 4..) => 16 * chunk_bytes.min(8 << 20),
            _ => (2 * chunk_bytes).min(1 << 20),
        };
        2 * chunk_bytes + tables
    }

    /// The stored form of a whole chunk, given as a plain view. With `checksum`, it ends in its CRC-32C.
    pub fn encode<'a>(
        &'a mut self,
        chunk: &View<'a>,
        codec: Codec,
        shuffle: Shuffle,
        checksum: bool,
    ) -> Result<&'a [u8]> {
        self.encode_followed(chunk, codec, shuffle, checksum, &mut |_| {})
    }

    /// The same. Some codecs tell `follower` how many bytes they have read so far, while those are in cache.
    pub fn encode_followed<'a>(
        &'a mut self,
        chunk: &View<'a>,
        codec: Codec,
        shuffle: Shuffle,
        checksum: bool,
        follower: &mut dyn FnMut(usize),
    ) -> Result<&'a [u8]> {
        let Self { vectors, streams, scratch, out } = self;
        let finish = |out: &'a mut Buffer| -> &'a [u8] {
            if checksum {
                out.extend_from_slice(&crc_fast::crc32_iscsi(out).to_le_bytes());
            }
            out
        };
        if codec.is_blosc() && shuffle != Shuffle::Bit {
            FrameWriter { codec, shuffle, vectors: *vectors, streams, block: scratch, follower }
                .write(chunk, out);
            return Ok(finish(out));
        }

        let pixel = chunk.dtype().size();
        let pixels = match chunk.runs().next() {
            Some(run) if run.len() == volume(chunk.shape()) * pixel => run,
            _ => {
                chunk.copied_to(scratch);
                scratch
            }
        };
        let blosc = |name, out: &mut Buffer| {
            let room = out.reset(pixels.len() + blosc::HEADER);
            native::blosc_compress(pixels, room, (name, codec.level), (shuffle, pixel), blosc::BLOCK)
        };
        let bound = pixels.len() + pixels.len() / 7 + 1024;
        let len = match codec.compressor {
            Compressor::None if !checksum => return Ok(pixels),
            Compressor::None => {
                out.reset(pixels.len()).copy_from_slice(pixels);
                Some(pixels.len())
            }
            Compressor::BloscLz4 => blosc(c"lz4", out),
            Compressor::BloscZstd => blosc(c"zstd", out),
            Compressor::Zstd => streams.zstd.compress(pixels, out.reset(bound), codec.level),
            Compressor::Gzip => gzip(pixels, out.reset(bound), codec.level),
        };
        let failed =
            || Error::new(ErrorKind::Io, format!("{codec} could not compress a chunk. Use smaller chunks"));
        out.truncate(len.ok_or_else(failed)?);
        Ok(finish(out))
    }
}

fn gzip(input: &[u8], out: &mut [u8], level: i32) -> Option<usize> {
    let mut stream = flate2::write::GzEncoder::new(Cursor::new(out), flate2::Compression::new(level as u32));
    stream.write_all(input).ok()?;
    Some(stream.finish().ok()?.position() as usize)
}

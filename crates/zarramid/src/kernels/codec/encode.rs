//! Encoding chunks, with buffers and contexts that are reused between chunks.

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

    /// Estimates the peak memory of an encoder for chunks of `chunk_bytes`.
    pub fn memory(codec: Codec, chunk_bytes: usize) -> usize {
        // Zstd's tables grow with its level, and are sized to the input.
        let tables = match (codec.compressor, codec.level) {
            (Compressor::BloscZstd, 2..) => 16 * chunk_bytes.min(blosc::USUAL_BLOCK),
            (Compressor::Zstd, 4..) => 16 * chunk_bytes.min(8 << 20),
            _ => (2 * chunk_bytes).min(1 << 20),
        };
        2 * chunk_bytes + tables
    }

    /// Encodes a whole chunk, given as a plain view. With `checksum`, appends a CRC-32C.
    pub fn encode<'a>(
        &'a mut self,
        chunk: &View<'a>,
        codec: Codec,
        shuffle: Shuffle,
        checksum: bool,
    ) -> Result<&'a [u8]> {
        self.encode_with_progress(chunk, codec, shuffle, checksum, &mut |_| {})
    }

    /// Like [`encode`](Self::encode). Some codecs also call `on_read` with the number of bytes read so far,
    /// so that the caller can process those bytes while they are in cache.
    pub fn encode_with_progress<'a>(
        &'a mut self,
        chunk: &View<'a>,
        codec: Codec,
        shuffle: Shuffle,
        checksum: bool,
        on_read: &mut dyn FnMut(usize),
    ) -> Result<&'a [u8]> {
        let Self { vectors, streams, scratch, out } = self;
        let finish = |out: &'a mut Buffer| -> &'a [u8] {
            if checksum {
                out.extend_from_slice(&crc_fast::crc32_iscsi(out).to_le_bytes());
            }
            out
        };
        if codec.is_blosc() && shuffle != Shuffle::Bit {
            FrameWriter { codec, shuffle, vectors: *vectors, streams, block: scratch, on_read }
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
            let target = out.reset(pixels.len() + blosc::HEADER_LEN);
            native::blosc_compress(pixels, target, (name, codec.level), (shuffle, pixel), blosc::USUAL_BLOCK)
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
            Compressor::Zlib => zlib(pixels, out.reset(bound), codec.level),
        };
        let failed =
            || Error::new(ErrorKind::Io, format!("{codec} could not compress a chunk. Use smaller chunks"));
        out.truncate(len.ok_or_else(failed)?);
        Ok(finish(out))
    }
}

fn zlib(input: &[u8], out: &mut [u8], level: i32) -> Option<usize> {
    libdeflater::Compressor::new(libdeflater::CompressionLvl::new(level).ok()?).zlib_compress(input, out).ok()
}

fn gzip(input: &[u8], out: &mut [u8], level: i32) -> Option<usize> {
    let mut stream = flate2::write::GzEncoder::new(Cursor::new(out), flate2::Compression::new(level as u32));
    stream.write_all(input).ok()?;
    Some(stream.finish().ok()?.position() as usize)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::{DType, Region};
    use crate::kernels::codec::decode::{DecodeStep, Decoder};

    /// Mixes noise with repeats, so that frames hold both uncompressed and compressed streams.
    fn pixels(len: usize) -> Buffer {
        let mut buffer = Buffer::default();
        let mut state = 1_u64;
        for (at, byte) in buffer.reset(len).iter_mut().enumerate() {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            *byte = if at % 2 == 1 && at % 100_000 > 20_000 { 7 } else { (state >> 56) as u8 };
        }
        buffer
    }

    #[test]
    fn every_codec_round_trips_with_the_same_bytes_on_every_path() {
        let codecs = ["blosc-zstd", "blosc-lz4", "blosc-lz4:0", "zstd:1", "gzip:1", "none"];
        let cases =
            [(DType::UInt8, 1, 5), (DType::UInt16, 9, 11), (DType::UInt32, 3, 70), (DType::UInt64, 90, 401)];
        for (codec, (dtype, height, width)) in codecs.into_iter().flat_map(|c| cases.map(|case| (c, case))) {
            let codec: Codec = codec.parse().unwrap();
            let bytes = pixels(height * (width + 3) * dtype.size());
            let view =
                View::dense(&bytes, dtype, &[height, width + 3]).part(&Region::whole(&[height, width]));
            let expected: Vec<u8> = view.runs().flatten().copied().collect();
            for shuffle in [Shuffle::Byte, Shuffle::Bit, Shuffle::None] {
                let encode =
                    |vectors| Encoder::new(vectors).encode(&view, codec, shuffle, false).unwrap().to_vec();
                let encoded = encode(Vectors::detect());
                assert_eq!(encoded, encode(Vectors::portable()));
                if codec.is_blosc() {
                    let mut by_c_blosc = vec![0; expected.len()];
                    native::blosc_decompress(&encoded, &mut by_c_blosc).unwrap();
                    assert_eq!(by_c_blosc, expected, "{codec} {shuffle:?} {dtype}");
                }
                let steps = match codec.compressor {
                    Compressor::BloscZstd | Compressor::BloscLz4 => vec![DecodeStep::Blosc],
                    Compressor::Zstd => vec![DecodeStep::Zstd],
                    Compressor::Gzip => vec![DecodeStep::Gzip],
                    Compressor::Zlib => vec![DecodeStep::Zlib],
                    Compressor::None => vec![],
                };
                let mut decoder = Decoder::default();
                decoder.input(encoded.len()).copy_from_slice(&encoded);
                assert_eq!(decoder.decode(&steps, expected.len()).unwrap(), expected);
                decoder.input(encoded.len() - 1).copy_from_slice(&encoded[..encoded.len() - 1]);
                assert!(decoder.decode(&steps, expected.len()).is_err(), "a truncated {codec} chunk");
            }
        }
    }
}

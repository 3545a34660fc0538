//! Decoding chunks from any Zarr writer, alternating between two reused buffers.

use std::io::Read;
use std::ops::Range;

use zstd::zstd_safe::DCtx;

use super::blosc::{self, BloscFrame, FrameReader};
use super::native;
use super::shuffle::unshuffle_all;
use crate::base::{Buffer, Vectors};

/// The most memory for an xz dictionary. The highest preset takes 64 MiB.
const MAX_XZ_KIB: u32 = 128 << 10;

/// One bytes-to-bytes codec of a chunk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum DecodeStep {
    Blosc,
    Zstd,
    Gzip,
    Zlib,
    Bzip2,
    Xz,
    /// LZ4 as numcodecs frames it: the decoded length, then one block.
    Lz4,
    /// A byte shuffle of elements of this size.
    Shuffle(usize),
    /// Delta coding of little-endian integers of this size.
    Delta(usize),
    /// A four-byte checksum, before or after the data.
    Check {
        sum: Checksum,
        in_front: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Checksum {
    Crc32c,
    Crc32,
    Adler32,
    Fletcher32,
}

impl Checksum {
    fn compute(self, bytes: &[u8]) -> u32 {
        match self {
            Self::Crc32c => crc_fast::crc32_iscsi(bytes),
            Self::Crc32 => {
                let mut crc = flate2::Crc::new();
                crc.update(bytes);
                crc.sum()
            }
            Self::Adler32 => adler2::adler32_slice(bytes),
            Self::Fletcher32 => {
                // numcodecs' variant: big-endian words and end-around carry, so a sum never returns to 0.
                let fold = |sum: u32| (sum & 0xffff) + (sum >> 16);
                let words =
                    bytes.chunks(2).map(|pair| u16::from_be_bytes([pair[0], *pair.get(1).unwrap_or(&0)]));
                let (low, high) = words.fold((0, 0), |(low, high), word| {
                    let low = fold(low + u32::from(word));
                    (low, fold(high + low))
                });
                high << 16 | low
            }
        }
    }
}

/// One thread's decoder: fill its [`input`](Self::input), then [`decode`](Self::decode).
#[derive(Default)]
pub(crate) struct Decoder {
    vectors: Vectors,
    current: Buffer,
    spare: Buffer,
    block: Buffer,
    zstd: Option<DCtx<'static>>,
}

impl Decoder {
    /// Returns the largest size that `decoded` bytes can have at any step, however badly they compress.
    pub fn bound(decoded: usize) -> usize {
        decoded + decoded / 4 + 4096
    }

    pub fn memory(decoded: usize) -> usize {
        2 * Self::bound(decoded) + decoded.min(blosc::MAX_READ_BLOCK)
    }

    /// Returns a buffer of `len` bytes to read the encoded chunk into.
    pub fn input(&mut self, len: usize) -> &mut [u8] {
        self.current.reset(len)
    }

    /// If the input is a blosc frame of `expected` bytes in blocks of whole pixels, verifies its checksums and
    /// returns its layout for [`decode_block`](Self::decode_block). Otherwise leaves the input as it is.
    pub fn frame(
        &mut self,
        steps: &[DecodeStep],
        expected: usize,
        pixel: usize,
    ) -> Result<Option<BloscFrame>, String> {
        let [DecodeStep::Blosc, checks @ ..] = steps else { return Ok(None) };
        let are_trailing =
            checks.iter().all(|step| matches!(step, DecodeStep::Check { in_front: false, .. }));
        let len = self.current.len().checked_sub(4 * checks.len()).filter(|_| are_trailing);
        let frame = len.and_then(|len| BloscFrame::parse(&self.current[..len]));
        let frame = frame.filter(|frame| frame.len == expected && frame.block_len.is_multiple_of(pixel));
        frame.map(|frame| self.decode_within(checks, expected).map(|_| frame)).transpose()
    }

    /// Decodes one block of `frame`, which lies at these bytes of the input, into `out`.
    pub fn decode_block(
        &mut self,
        frame: &BloscFrame,
        number: usize,
        stored: Range<usize>,
        out: &mut [u8],
    ) -> Result<(), String> {
        FrameReader { vectors: self.vectors, zstd: &mut self.zstd, block: &mut self.block }
            .read_block(frame, number, &self.current[stored], out)
            .ok_or_else(|| invalid(DecodeStep::Blosc))
    }

    /// The bytes that the decoder has allocated for chunks.
    pub fn capacity(&self) -> usize {
        self.current.capacity() + self.spare.capacity() + self.block.capacity()
    }

    /// Returns the result of the last decoding again.
    pub fn output(&self) -> &[u8] {
        &self.current
    }

    /// Undoes `steps`, last first. The result must be `expected` bytes long, and is aligned for any pixel
    /// type.
    pub fn decode(&mut self, steps: &[DecodeStep], expected: usize) -> Result<&[u8], String> {
        match self.decode_within(steps, expected)? {
            bytes if bytes.len() == expected => Ok(bytes),
            bytes => Err(format!("it holds {} bytes, not {expected}", bytes.len())),
        }
    }

    /// Like [`decode`](Self::decode), but accepts a result of any length up to about `max_len` bytes.
    pub fn decode_within(&mut self, steps: &[DecodeStep], max_len: usize) -> Result<&[u8], String> {
        let vectors = self.vectors;
        for &step in steps.iter().rev() {
            let is_in_place = matches!(step, DecodeStep::Delta(_) | DecodeStep::Check { .. });
            let (input, out) =
                (&*self.current, self.spare.reset(if is_in_place { 0 } else { Self::bound(max_len) }));
            let len = match step {
                DecodeStep::Blosc => {
                    FrameReader { vectors, zstd: &mut self.zstd, block: &mut self.block }.read(input, out)
                }
                DecodeStep::Zstd => self.zstd.get_or_insert_with(DCtx::create).decompress(out, input).ok(),
                DecodeStep::Gzip => read_to_end(flate2::bufread::MultiGzDecoder::new(input), out),
                // libdeflate can't stream, and is faster for it.
                DecodeStep::Zlib => libdeflater::Decompressor::new().zlib_decompress(input, out).ok(),
                DecodeStep::Bzip2 => read_to_end(bzip2::bufread::MultiBzDecoder::new(input), out),
                DecodeStep::Xz => {
                    read_to_end(lzma_rust2::XzReader::new_mem_limit(input, false, MAX_XZ_KIB), out)
                }
                DecodeStep::Lz4 => input.get(4..).and_then(|block| native::lz4_decompress(block, out)),
                DecodeStep::Shuffle(size) => out.get_mut(..input.len()).map(|out| {
                    unshuffle_all(vectors, size, input, out);
                    out.len()
                }),
                DecodeStep::Delta(size) => {
                    undo_delta(&mut self.current, size);
                    continue;
                }
                DecodeStep::Check { sum, in_front } => {
                    strip_checksum(&mut self.current, sum, in_front)
                        .ok_or_else(|| format!("its {sum:?} checksum is wrong"))?;
                    continue;
                }
            };
            self.spare.truncate(len.ok_or_else(|| invalid(step))?);
            std::mem::swap(&mut self.current, &mut self.spare);
        }
        Ok(&self.current)
    }
}

fn invalid(step: DecodeStep) -> String {
    format!("it is not valid {step:?} data of the chunk's size")
}

fn undo_delta(bytes: &mut [u8], size: usize) {
    let mut sum = 0_u64;
    for number in bytes.chunks_exact_mut(size) {
        sum = sum.wrapping_add(number.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)));
        number.copy_from_slice(&sum.to_le_bytes()[..size]);
    }
}

/// Verifies and removes the checksum. Returns `None` if it is missing or wrong.
fn strip_checksum(bytes: &mut Buffer, sum: Checksum, in_front: bool) -> Option<()> {
    let len = bytes.len().checked_sub(4)?;
    if in_front {
        bytes.rotate_left(4);
    }
    let intact = bytes[len..] == sum.compute(&bytes[..len]).to_le_bytes();
    bytes.truncate(len);
    intact.then_some(())
}

/// Reads all of `stream` into `out` and returns its length, or `None` if it fails or fills `out`.
fn read_to_end(mut stream: impl Read, out: &mut [u8]) -> Option<usize> {
    let mut len = 0;
    while len < out.len() {
        match stream.read(&mut out[len..]).ok()? {
            0 => return Some(len),
            more => len += more,
        }
    }
    None
}

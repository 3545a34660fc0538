//! Decoding the chunks of any writer, between two buffers that are reused.

use std::io::Read;

use zstd::zstd_safe::DCtx;

use super::blosc::{self, FrameReader};
use super::native;
use super::shuffle::unshuffle_all;
use crate::base::{Buffer, Vectors};

/// One thing that was done to a chunk's bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum DecodeStep {
    Blosc,
    Zstd,
    Gzip,
    Zlib,
    Bzip2,
    /// Numcodecs' form: the decoded length, then one block.
    Lz4,
    /// A byte shuffle of elements of this size.
    Shuffle(usize),
    /// Each little-endian integer of this size was replaced by its difference from the one before.
    Delta(usize),
    /// Four bytes were added, in front or at the end.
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
    fn of(self, bytes: &[u8]) -> u32 {
        match self {
            Self::Crc32c => crc_fast::crc32_iscsi(bytes),
            Self::Crc32 => {
                let mut crc = flate2::Crc::new();
                crc.update(bytes);
                crc.sum()
            }
            Self::Adler32 => adler2::adler32_slice(bytes),
            Self::Fletcher32 => {
                // HDF5's variant: big-endian words, and sums that carry around, so never return to 0.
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
    /// The most that `decoded` bytes can take up at any step, however badly they compress.
    pub fn bound(decoded: usize) -> usize {
        decoded + decoded / 4 + 4096
    }

    /// The most memory that a decoder holds for chunks of `decoded` bytes.
    pub fn memory(decoded: usize) -> usize {
        2 * Self::bound(decoded) + decoded.min(blosc::LARGEST_BLOCK)
    }

    /// Room for `len` stored bytes.
    pub fn input(&mut self, len: usize) -> &mut [u8] {
        self.current.reset(len)
    }

    /// Undoes `steps`, last first. The result must be `expected` bytes, and is aligned for any pixel.
    pub fn decode(&mut self, steps: &[DecodeStep], expected: usize) -> Result<&[u8], String> {
        match self.decode_within(steps, expected)? {
            bytes if bytes.len() == expected => Ok(bytes),
            bytes => Err(format!("it holds {} bytes, not {expected}", bytes.len())),
        }
    }

    /// The same for a result of any length up to about `most` bytes.
    pub fn decode_within(&mut self, steps: &[DecodeStep], most: usize) -> Result<&[u8], String> {
        let vectors = self.vectors;
        for &step in steps.iter().rev() {
            let (input, out) = (&*self.current, self.spare.reset(Self::bound(most)));
            let len = match step {
                DecodeStep::Blosc => {
                    FrameReader { vectors, zstd: &mut self.zstd, block: &mut self.block }.read(input, out)
                }
                DecodeStep::Zstd => self.zstd.get_or_insert_with(DCtx::create).decompress(out, input).ok(),
                DecodeStep::Gzip => drain(flate2::bufread::MultiGzDecoder::new(input), out),
                DecodeStep::Zlib => drain(flate2::bufread::ZlibDecoder::new(input), out),
                DecodeStep::Bzip2 => drain(bzip2::bufread::MultiBzDecoder::new(input), out),
                DecodeStep::Lz4 => input.get(4..).and_then(|block| native::lz4_decompress(block, out)),
                DecodeStep::Shuffle(size) => out.get_mut(..input.len()).map(|out| {
                    unshuffle_all(vectors, size, input, out);
                    out.len()
                }),
                DecodeStep::Delta(size) => {
                    add_up(&mut self.current, size);
                    continue;
                }
                DecodeStep::Check { sum, in_front } => {
                    check(&mut self.current, sum, in_front)
                        .ok_or_else(|| format!("its {sum:?} checksum is wrong"))?;
                    continue;
                }
            };
            self.spare
                .truncate(len.ok_or_else(|| format!("it is not valid {step:?} data of the chunk's size"))?);
            std::mem::swap(&mut self.current, &mut self.spare);
        }
        Ok(&self.current)
    }
}

fn add_up(bytes: &mut [u8], size: usize) {
    let mut sum = 0_u64;
    for number in bytes.chunks_exact_mut(size) {
        sum = sum.wrapping_add(number.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)));
        number.copy_from_slice(&sum.to_le_bytes()[..size]);
    }
}

/// Verifies the checksum and takes it off.
fn check(bytes: &mut Buffer, sum: Checksum, in_front: bool) -> Option<()> {
    let len = bytes.len().checked_sub(4)?;
    if in_front {
        bytes.rotate_left(4);
    }
    let intact = bytes[len..] == sum.of(&bytes[..len]).to_le_bytes();
    bytes.truncate(len);
    intact.then_some(())
}

/// Reads a stream to its end, and returns its length if that is less than `out`'s.
fn drain(mut stream: impl Read, out: &mut [u8]) -> Option<usize> {
    let mut len = 0;
    while len < out.len() {
        match stream.read(&mut out[len..]).ok()? {
            0 => return Some(len),
            more => len += more,
        }
    }
    None
}

//! The blosc frame format: its constants, and where a frame's blocks lie.

use std::ops::Range;

use smallvec::SmallVec;

pub(crate) const HEADER_LEN: usize = 16;
/// The block size of bit-shuffled frames, and of most others.
pub(crate) const USUAL_BLOCK: usize = 256 << 10;
/// The largest block size that c-blosc chooses by itself. The decoder keeps one block between chunks.
pub(crate) const MAX_READ_BLOCK: usize = 1 << 20;
/// Readers treat a block as a single stream if its byte planes are shorter than this.
pub(super) const MIN_PLANE: usize = 128;

/// The versions of the frame format and of the compressor's format.
pub(super) const VERSIONS: [u8; 2] = [2, 1];
pub(super) const BYTE_SHUFFLED: u8 = 0x01;
pub(super) const STORED: u8 = 0x02;
pub(super) const NOT_SPLIT: u8 = 0x10;
pub(super) const LZ4: u8 = 1 << 5;
pub(super) const ZSTD: u8 = 4 << 5;

/// The layout of a frame of the common kind: LZ4 or zstd, and no bit shuffle. Its blocks can be decoded singly.
pub(crate) struct BloscFrame {
    pub(super) flags: u8,
    pub(super) pixel: usize,
    /// The decoded length of the frame, and of each block but the last.
    pub len: usize,
    pub block_len: usize,
    /// The bytes of the frame that hold each block.
    pub blocks: SmallVec<[Range<usize>; 8]>,
}

impl BloscFrame {
    /// Returns `None` for a frame that is damaged or of another kind.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (flags, pixel) = (*bytes.get(2)?, usize::from(*bytes.get(3)?));
        let (len, block_len) = (read_u32(bytes, 4)?, read_u32(bytes, 8)?);
        let is_common = bytes[..2] == VERSIONS
            && [LZ4, ZSTD].contains(&(flags & !NOT_SPLIT & !BYTE_SHUFFLED))
            && [1, 2, 4, 8].contains(&pixel)
            && (1..=len.min(MAX_READ_BLOCK)).contains(&block_len)
            && len.is_multiple_of(pixel)
            && block_len.is_multiple_of(pixel)
            && read_u32(bytes, 12)? == bytes.len();
        let mut frame = is_common.then(|| Self { flags, pixel, len, block_len, blocks: SmallVec::new() })?;
        for number in 0..len.div_ceil(block_len) {
            let start = read_u32(bytes, HEADER_LEN + 4 * number)?;
            let end =
                (0..frame.streams(number)).try_fold(start, |at, _| Some(at + 4 + read_u32(bytes, at)?))?;
            frame.blocks.push((end <= bytes.len()).then_some(start..end)?);
        }
        Some(frame)
    }

    /// Returns the decoded bytes that a block holds.
    pub fn decoded(&self, number: usize) -> Range<usize> {
        number * self.block_len..self.len.min((number + 1) * self.block_len)
    }

    pub(super) fn streams(&self, number: usize) -> usize {
        let is_split = self.flags & NOT_SPLIT == 0
            && self.decoded(number).len() == self.block_len
            && self.block_len / self.pixel >= MIN_PLANE;
        if is_split { self.pixel } else { 1 }
    }
}

pub(super) fn read_u32(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

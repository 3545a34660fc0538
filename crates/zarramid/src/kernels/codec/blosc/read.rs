//! Decoding the common kind of frame: byte-shuffled, with LZ4 or zstd. C-blosc decodes all others.

use zstd::zstd_safe::DCtx;

use super::frame::{BYTE_SHUFFLED, HEADER_LEN, LZ4, MIN_PLANE, NOT_SPLIT, VERSIONS, ZSTD};
use crate::base::{Buffer, Vectors};
use crate::kernels::codec::native;
use crate::kernels::codec::shuffle::unshuffle;

/// The largest block size that c-blosc chooses by itself. The decoder keeps one block between chunks.
pub(crate) const MAX_READ_BLOCK: usize = 1 << 20;

pub(crate) struct FrameReader<'a> {
    pub vectors: Vectors,
    pub zstd: &'a mut Option<DCtx<'static>>,
    pub block: &'a mut Buffer,
}

impl FrameReader<'_> {
    /// Decodes `frame`, and returns its length if it is valid and fits in `out`.
    pub fn read(mut self, frame: &[u8], out: &mut [u8]) -> Option<usize> {
        let (flags, pixel) = (*frame.get(2)?, usize::from(*frame.get(3)?));
        let (len, block) = (read_u32(frame, 4)?, read_u32(frame, 8)?);
        let is_common = frame[..2] == VERSIONS
            && [LZ4 | BYTE_SHUFFLED, ZSTD | BYTE_SHUFFLED].contains(&(flags & !NOT_SPLIT))
            && [2, 4, 8].contains(&pixel)
            && (1..=len.min(MAX_READ_BLOCK)).contains(&block)
            && len.is_multiple_of(pixel)
            && block.is_multiple_of(pixel)
            && read_u32(frame, 12)? == frame.len();
        if !is_common {
            return native::blosc_decompress(frame, out);
        }
        for (index, pixels) in out.get_mut(..len)?.chunks_mut(block).enumerate() {
            let is_split = flags & NOT_SPLIT == 0 && pixels.len() == block && block / pixel >= MIN_PLANE;
            let streams = frame.get(read_u32(frame, HEADER_LEN + 4 * index)?..)?;
            self.read_block(streams, flags, pixel, if is_split { pixel } else { 1 }, pixels)?;
        }
        Some(len)
    }

    fn read_block(
        &mut self,
        mut rest: &[u8],
        flags: u8,
        pixel: usize,
        streams: usize,
        pixels: &mut [u8],
    ) -> Option<()> {
        let (mut planes, plane_len) = (smallvec::SmallVec::<[&[u8]; 8]>::new(), pixels.len() / pixel);
        for target in self.block.reset(pixels.len()).chunks_exact_mut(pixels.len() / streams) {
            let stored;
            (stored, rest) = rest.get(4..)?.split_at_checked(read_u32(rest, 0)?)?;
            // An uncompressed stream needs no copy.
            if stored.len() == target.len() {
                planes.extend(stored.chunks_exact(plane_len));
                continue;
            }
            let len = match flags & ZSTD {
                ZSTD => self.zstd.get_or_insert_with(DCtx::create).decompress(target, stored).ok(),
                _ => native::lz4_decompress(stored, target),
            };
            len.filter(|&len| len == target.len())?;
            planes.extend(target.chunks_exact(plane_len));
        }
        unshuffle(self.vectors, &planes, pixels);
        Some(())
    }
}

fn read_u32(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

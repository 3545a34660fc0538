//! Decoding the common kind of [`BloscFrame`]. C-blosc decodes all others.

use smallvec::SmallVec;
use zstd::zstd_safe::DCtx;

use super::frame::{BYTE_SHUFFLED, BloscFrame, ZSTD, read_u32};
use crate::base::{Buffer, Vectors};
use crate::kernels::codec::native;
use crate::kernels::codec::shuffle::unshuffle;

pub(crate) struct FrameReader<'a> {
    pub vectors: Vectors,
    pub zstd: &'a mut Option<DCtx<'static>>,
    pub block: &'a mut Buffer,
}

impl FrameReader<'_> {
    /// Decodes a frame, and returns its length if it is valid and fits in `out`.
    pub fn read(mut self, bytes: &[u8], out: &mut [u8]) -> Option<usize> {
        let Some(frame) = BloscFrame::parse(bytes) else { return native::blosc_decompress(bytes, out) };
        for (number, stored) in frame.blocks.iter().enumerate() {
            self.read_block(&frame, number, &bytes[stored.clone()], out.get_mut(frame.decoded(number))?)?;
        }
        Some(frame.len)
    }

    /// Decodes the `stored` bytes of one block into `pixels`, which has the block's decoded length.
    pub fn read_block(
        &mut self,
        frame: &BloscFrame,
        number: usize,
        mut stored: &[u8],
        pixels: &mut [u8],
    ) -> Option<()> {
        let mut next_stream = || {
            let len = read_u32(stored, 0)?;
            stored.split_off(..4 + len).map(|stream| &stream[4..])
        };
        let mut decompress = |stream: &[u8], target: &mut [u8]| {
            let len = match frame.flags & ZSTD {
                ZSTD => self.zstd.get_or_insert_with(DCtx::create).decompress(target, stream).ok(),
                _ => native::lz4_decompress(stream, target),
            };
            (len? == target.len()).then_some(())
        };
        let (stream_len, plane_len) = (pixels.len() / frame.streams(number), pixels.len() / frame.pixel);
        if frame.flags & BYTE_SHUFFLED == 0 || frame.pixel == 1 {
            return pixels.chunks_exact_mut(stream_len).try_for_each(|target| match next_stream()? {
                stream if stream.len() == stream_len => {
                    target.copy_from_slice(stream);
                    Some(())
                }
                stream => decompress(stream, target),
            });
        }
        let mut planes = SmallVec::<[&[u8]; 8]>::new();
        for target in self.block.reset(pixels.len()).chunks_exact_mut(stream_len) {
            // An uncompressed stream needs no copy.
            let stream = match next_stream()? {
                stream if stream.len() == stream_len => stream,
                stream => decompress(stream, target).map(|()| &*target)?,
            };
            planes.extend(stream.chunks_exact(plane_len));
        }
        unshuffle(self.vectors, &planes, pixels);
        Some(())
    }
}

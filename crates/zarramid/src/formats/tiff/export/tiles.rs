//! Compresses tiles.

use super::image::ExportedImage;
use crate::base::{Buffer, DType, Result, Vectors, View};
use crate::kernels::{Codec, Encoder, Shuffle};

/// One thread's encoder.
pub(crate) struct TileEncoder {
    encoder: Encoder,
    interleaved: Buffer,
    differences: Buffer,
}

/// Whether each pixel is stored as its difference from the one to its left, which compresses better.
pub(super) fn has_predictor(dtype: DType, codec: Codec) -> bool {
    codec != Codec::NONE && !dtype.is_float()
}

impl TileEncoder {
    pub fn new(vectors: Vectors) -> Self {
        Self {
            encoder: Encoder::new(vectors),
            interleaved: Buffer::default(),
            differences: Buffer::default(),
        }
    }

    /// Encodes a whole tile of `image`, given as dense `bytes` with one channel after the other.
    pub fn encode<'a>(
        &'a mut self,
        image: &ExportedImage,
        codec: Codec,
        [height, width]: [usize; 2],
        mut bytes: &'a [u8],
    ) -> Result<&'a [u8]> {
        let (dtype, samples) = (image.dtype, image.samples());
        if samples > 1 {
            View::dense(bytes, dtype, &[samples, height, width])
                .permuted(&[1, 2, 0])
                .copied_to(&mut self.interleaved);
            bytes = &self.interleaved;
        }
        if has_predictor(dtype, codec) {
            let (out, row_bytes) = (self.differences.reset(bytes.len()), width * samples * dtype.size());
            for (row, out) in bytes.chunks_exact(row_bytes).zip(out.chunks_exact_mut(row_bytes)) {
                match dtype.size() {
                    1 => differences(row, out, samples, u8::from_le_bytes, |a, b| {
                        a.wrapping_sub(b).to_le_bytes()
                    }),
                    2 => differences(row, out, samples, u16::from_le_bytes, |a, b| {
                        a.wrapping_sub(b).to_le_bytes()
                    }),
                    _ => differences(row, out, samples, u32::from_le_bytes, |a, b| {
                        a.wrapping_sub(b).to_le_bytes()
                    }),
                }
            }
            bytes = out;
        }
        self.encoder.encode(&View::dense(bytes, DType::UInt8, &[bytes.len()]), codec, Shuffle::None, false)
    }
}

fn differences<T, const SIZE: usize>(
    row: &[u8],
    out: &mut [u8],
    samples: usize,
    parse: impl Fn([u8; SIZE]) -> T,
    subtract: impl Fn(T, T) -> [u8; SIZE],
) {
    let (row, out) = (row.as_chunks::<SIZE>().0, out.as_chunks_mut::<SIZE>().0);
    out[..samples].copy_from_slice(&row[..samples]);
    for (out, (&pixel, &left)) in out[samples..].iter_mut().zip(row[samples..].iter().zip(row)) {
        *out = subtract(parse(pixel), parse(left));
    }
}

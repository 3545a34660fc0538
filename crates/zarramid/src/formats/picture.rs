//! Tiles that are compressed with a picture codec, and so are decoded whole.

use std::fmt;

use jxl_oxide::JxlImage;
use openreadout_codecs as codecs;

use super::binary::unsigned;
use crate::base::catch_panic;
use crate::base::{ByteOrder, DType};

/// The most bytes in one tile that has to be decoded whole.
pub(super) const MAX_TILE_BYTES: usize = 1 << 30;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum PictureCodec {
    /// Any JPEG, including lossless and 12-bit ones.
    Jpeg,
    Jpeg2000,
    /// JPEG 2000 whose three components are Y, Cb and Cr.
    Jpeg2000YCbCr,
    JpegXl,
    JpegXr,
    WebP,
}

/// Decoded pixels: little-endian, with interleaved samples, and red first.
#[derive(Default)]
pub(crate) struct DecodedPicture {
    pub bytes: Vec<u8>,
    /// Bytes from one row to the next.
    pub stride: usize,
}

impl PictureCodec {
    /// Returns the most memory that decoding `bytes` of pixels takes. Decoders work on 32-bit samples.
    pub fn memory(bytes: usize) -> usize {
        8 * bytes + (1 << 20)
    }

    /// Decodes a tile of at most about `height` rows, and at least `width` columns, or returns the problem.
    pub fn decode(
        self,
        stored: &[u8],
        [height, width, samples]: [usize; 3],
        dtype: DType,
    ) -> Result<DecodedPicture, String> {
        let limit = 4 * height * width * samples * dtype.size() + (1 << 20);
        let decoded = catch_panic(|| match self {
            Self::Jpeg => codecs::jpeg_decode_limited(stored, limit),
            Self::Jpeg2000 | Self::Jpeg2000YCbCr => codecs::jpeg2000_decode_limited(stored, limit),
            Self::JpegXl => codecs::jpegxl_decode_limited(stored, limit),
            Self::JpegXr => codecs::jpegxr_decode(stored),
            Self::WebP => codecs::webp_decode_limited(stored, limit),
        })?;
        let mut raster = decoded.map_err(|error| error.to_string().escape_debug().to_string())?;
        // WebP leaves out an alpha channel that is opaque everywhere.
        if (self, raster.channels, samples) == (Self::WebP, 3, 4) {
            raster.data = raster.data.as_chunks().0.iter().flat_map(|&[r, g, b]| [r, g, b, 255]).collect();
            raster.channels = 4;
        }
        let size = raster.bits_per_sample.div_ceil(8) as usize;
        if (raster.channels as usize, size, raster.float) != (samples, dtype.size(), dtype.is_float())
            || (raster.width as usize) < width
        {
            return Err(format!(
                "it has {} columns of {} samples of {} bits, not {width} of {samples} of {dtype}",
                raster.width, raster.channels, raster.bits_per_sample
            ));
        }
        if self == Self::JpegXl && !raster.float {
            undo_stretch(&mut raster.data, size, catch_panic(|| jpegxl_bits(stored))??);
        }
        if raster.bgr && samples >= 3 {
            for pixel in raster.data.chunks_exact_mut(samples * size) {
                (0..size).for_each(|byte| pixel.swap(byte, 2 * size + byte));
            }
        }
        if self == Self::Jpeg2000YCbCr && samples == 3 {
            if size != 1 {
                return Err("it has YCbCr samples of more than 8 bits".into());
            }
            raster.data.as_chunks_mut().0.iter_mut().for_each(|pixel| *pixel = rgb_of_ycbcr(*pixel));
        }
        Ok(DecodedPicture { stride: raster.width as usize * samples * size, bytes: raster.data })
    }
}

impl fmt::Display for PictureCodec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Jpeg => "JPEG",
            Self::Jpeg2000 | Self::Jpeg2000YCbCr => "JPEG 2000",
            Self::JpegXl => "JPEG XL",
            Self::JpegXr => "JPEG XR",
            Self::WebP => "WebP",
        })
    }
}

fn jpegxl_bits(stored: &[u8]) -> Result<u32, String> {
    let image = JxlImage::builder().read(stored).map_err(|error| error.to_string())?;
    Ok(image.image_header().metadata.bit_depth.bits_per_sample())
}

/// Restores samples of `bits` bits that a decoder has stretched to the range of their `size` in bytes.
fn undo_stretch(samples: &mut [u8], size: usize, bits: u32) {
    let [own, full] = [bits, 8 * size as u32].map(|bits| (1_u64 << bits) - 1);
    for sample in samples.chunks_exact_mut(size).take_while(|_| own < full) {
        let value = (unsigned(sample, ByteOrder::Little) * own + full / 2) / full;
        sample.copy_from_slice(&value.to_le_bytes()[..size]);
    }
}

/// Converts with the coefficients of JFIF.
fn rgb_of_ycbcr([luma, blue, red]: [u8; 3]) -> [u8; 3] {
    let (luma, blue, red) = (f32::from(luma) + 0.5, f32::from(blue) - 128.0, f32::from(red) - 128.0);
    [luma + 1.402 * red, luma - 0.344_136 * blue - 0.714_136 * red, luma + 1.772 * blue]
        .map(|value| value as u8)
}

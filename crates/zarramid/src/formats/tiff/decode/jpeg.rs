//! JPEG segments, which are decoded whole.

use std::fmt;

use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use crate::base::{Buffer, Error, Result};
use crate::formats::tiff::structure::{Layout, Segment, TiffFile};

const START_OF_IMAGE: &[u8] = b"\xFF\xD8";
const END_OF_IMAGE: &[u8] = b"\xFF\xD9";

/// Room for markers, and for an image that was padded beyond its segment.
const SLACK: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Jpeg {
    encoded: Buffer,
    pixels: Buffer,
    /// Bytes from one row of `pixels` to the next.
    stride: usize,
    next_row: usize,
}

impl Jpeg {
    /// Returns the memory for the encoded bytes, the pixels, and the 16-bit coefficients of some JPEGs.
    pub fn memory(layout: &Layout) -> usize {
        4 * layout.segment_bytes() + SLACK
    }

    /// Decodes `segment`. `tables` is a JPEG without pixels that the page's segments share, or empty.
    pub fn start(&mut self, file: &TiffFile, layout: &Layout, tables: &[u8], segment: Segment) -> Result<()> {
        let failed = |cause: &dyn fmt::Display| {
            let problem = format!(
                "the JPEG at byte {} can't be decoded: {}. It is damaged, or of a rare kind such as \
                 lossless JPEG. Export the image again, with Deflate or LZW",
                segment.offset,
                cause.to_string().trim_end()
            );
            Error::format(file, problem)
        };
        let limit = Self::memory(layout);
        let tables = tables.strip_suffix(END_OF_IMAGE).unwrap_or(tables);
        let encoded = self.encoded.reset(tables.len() + limit.min(segment.len as usize));
        file.input.read_at(segment.offset, &mut encoded[tables.len()..])?;
        let stored = &encoded[tables.len()..];
        if !stored.starts_with(START_OF_IMAGE) {
            return Err(failed(&"it has no start marker"));
        }
        // A JFIF header means YCbCr, even where the page says RGB.
        let ycbcr = layout.ycbcr || stored.get(6..11) == Some(b"JFIF\0");
        // Overwrite the segment's start marker with the end of the tables, which joins the two into one JPEG.
        let start = if tables.is_empty() { 0 } else { START_OF_IMAGE.len() };
        encoded[start..][..tables.len()].copy_from_slice(tables);

        let options = DecoderOptions::default().set_strict_mode(true);
        let options = options.set_max_width(u16::MAX.into()).set_max_height(u16::MAX.into());
        let mut decoder = JpegDecoder::new_with_options(ZCursor::new(&encoded[start..]), options);
        decoder.decode_headers().map_err(|cause| failed(&cause))?;
        let (width, height) = decoder.dimensions().unwrap_or_default();
        let colorspace = decoder.input_colorspace().unwrap_or(ColorSpace::Unknown);
        let [_, columns, samples] = layout.segment;
        if colorspace.num_components() != samples || width < columns || width * height * samples > limit {
            return Err(failed(&"its size doesn't match the page's strips or tiles"));
        }
        let wanted = match colorspace {
            ColorSpace::YCbCr if ycbcr => ColorSpace::RGB,
            ColorSpace::YCCK => ColorSpace::CMYK,
            _ => colorspace,
        };
        decoder.set_options(options.jpeg_set_out_colorspace(wanted));
        (self.stride, self.next_row) = (width * samples, 0);
        decoder.decode_into(self.pixels.reset(height * self.stride)).map_err(|cause| failed(&cause))
    }

    pub fn read_rows(&mut self, file: &TiffFile, row_bytes: usize, rows: &mut [u8]) -> Result<()> {
        for row in rows.chunks_exact_mut(row_bytes) {
            let start = self.next_row * self.stride;
            let decoded = self.pixels.get(start..start + row_bytes);
            row.copy_from_slice(
                decoded.ok_or_else(|| file.damaged("a JPEG strip or tile has too few rows"))?,
            );
            self.next_row += 1;
        }
        Ok(())
    }
}

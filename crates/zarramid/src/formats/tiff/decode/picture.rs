//! Segments in a picture codec such as JPEG, which are decoded whole.

use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use crate::base::catch_panic;
use crate::base::{Buffer, Error, Result};
use crate::formats::picture::{DecodedPicture, PictureCodec};
use crate::formats::tiff::structure::{Layout, Segment, TiffFile};

const START_OF_IMAGE: &[u8] = b"\xFF\xD8";
const END_OF_IMAGE: &[u8] = b"\xFF\xD9";

/// Room for markers, and for an image that was padded beyond its segment.
const SLACK: usize = 1 << 20;

#[derive(Default)]
pub(super) struct PictureDecoder {
    encoded: Buffer,
    picture: DecodedPicture,
    next_row: usize,
}

impl PictureDecoder {
    /// Returns the memory for the encoded bytes, the pixels, and what the codec holds meanwhile.
    pub fn memory(codec: PictureCodec, layout: &Layout) -> usize {
        match codec {
            PictureCodec::Jpeg => 4 * layout.segment_bytes() + SLACK,
            _ => PictureCodec::memory(layout.segment_bytes()),
        }
    }

    /// Decodes `segment`. `tables` is a JPEG without pixels that the page's segments share, or empty.
    pub fn start(
        &mut self,
        file: &TiffFile,
        layout: &Layout,
        codec: PictureCodec,
        tables: &[u8],
        segment: Segment,
    ) -> Result<()> {
        let header = layout.restart_tiles.as_ref().map(|tiles| &tiles.header[..]);
        let prefix = header.unwrap_or(tables.strip_suffix(END_OF_IMAGE).unwrap_or(tables));
        let encoded =
            self.encoded.reset(prefix.len() + Self::memory(codec, layout).min(segment.len as usize));
        file.input.read_at(segment.offset, &mut encoded[prefix.len()..])?;
        self.next_row = 0;
        let decoded = match codec {
            PictureCodec::Jpeg => decode_jpeg(encoded, prefix, layout, &mut self.picture),
            _ => {
                let is_ycbcr =
                    codec == PictureCodec::Jpeg2000YCbCr || (codec == PictureCodec::Jpeg2000 && layout.ycbcr);
                let codec = if is_ycbcr { ycbcr_unless_transformed(encoded) } else { codec };
                codec.decode(encoded, layout.segment, layout.dtype).map(|picture| self.picture = picture)
            }
        };
        decoded.map_err(|cause| {
            let problem = format_args!(
                "the {codec} at byte {} can't be decoded: {}. It is damaged, or of a rare kind. Export the \
                 image again, with Deflate or LZW",
                segment.offset,
                cause.trim_end()
            );
            Error::format(file, problem)
        })
    }

    pub fn read_rows(&mut self, file: &TiffFile, row_bytes: usize, rows: &mut [u8]) -> Result<()> {
        for row in rows.chunks_exact_mut(row_bytes) {
            let start = self.next_row * self.picture.stride;
            let decoded = self.picture.bytes.get(start..start + row_bytes);
            row.copy_from_slice(decoded.ok_or_else(|| file.damaged("a strip or tile has too few rows"))?);
            self.next_row += 1;
        }
        Ok(())
    }
}

/// Picks the codec for a page that says YCbCr. A JPEG 2000 that has its own colour transform decodes to RGB.
fn ycbcr_unless_transformed(stored: &[u8]) -> PictureCodec {
    const CODING_STYLE: &[u8] = b"\xFF\x52\0";
    let style = stored.windows(9).find(|segment| segment.starts_with(CODING_STYLE));
    if style.is_some_and(|style| style[8] == 0) {
        PictureCodec::Jpeg2000YCbCr
    } else {
        PictureCodec::Jpeg2000
    }
}

/// Decodes the JPEG in `encoded`, which starts with room for its shared `prefix`.
fn decode_jpeg(
    encoded: &mut [u8],
    prefix: &[u8],
    layout: &Layout,
    picture: &mut DecodedPicture,
) -> Result<(), String> {
    let stored = &mut encoded[prefix.len()..];
    // A JFIF header means YCbCr, even where the page says RGB.
    let ycbcr = layout.ycbcr || stored.get(6..11) == Some(b"JFIF\0");
    let start = match (&layout.restart_tiles, stored) {
        (Some(_), [.., 0xFF, last @ (0xD0..=0xD7 | 0xD9)]) => {
            *last = END_OF_IMAGE[1];
            0
        }
        (Some(_), _) => return Err("it doesn't end with a restart marker".into()),
        // The end of the tables overwrites the segment's start marker, which joins the two into one JPEG.
        (None, stored) if stored.starts_with(START_OF_IMAGE) => START_OF_IMAGE.len().min(prefix.len()),
        (None, _) => return Err("it has no start marker".into()),
    };
    let whole = &mut encoded[start..];
    whole[..prefix.len()].copy_from_slice(prefix);
    let is_lossless =
        || openreadout_codecs::jpeg_markers(whole, None).is_ok_and(|markers| markers.process == 3);
    if layout.page.frame.bits != 8 || is_lossless() {
        return PictureCodec::Jpeg
            .decode(whole, layout.segment, layout.dtype)
            .map(|decoded| *picture = decoded);
    }
    catch_panic(|| decode_plain_jpeg(whole, layout, ycbcr, picture))?
}

/// Decodes a lossy JPEG of 8 bits, for which there is a faster decoder.
fn decode_plain_jpeg(
    encoded: &[u8],
    layout: &Layout,
    ycbcr: bool,
    picture: &mut DecodedPicture,
) -> Result<(), String> {
    let options = DecoderOptions::default().set_strict_mode(true);
    let options = options.set_max_width(u16::MAX.into()).set_max_height(u16::MAX.into());
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(encoded), options);
    decoder.decode_headers().map_err(|cause| cause.to_string())?;
    let (width, height) = decoder.dimensions().unwrap_or_default();
    let colorspace = decoder.input_colorspace().unwrap_or(ColorSpace::Unknown);
    let ([_, columns, samples], limit) = (layout.segment, PictureDecoder::memory(PictureCodec::Jpeg, layout));
    if colorspace.num_components() != samples || width < columns || width * height * samples > limit {
        return Err("its size doesn't match the page's strips or tiles".into());
    }
    let wanted = match colorspace {
        ColorSpace::YCbCr if ycbcr => ColorSpace::RGB,
        ColorSpace::YCCK => ColorSpace::CMYK,
        _ => colorspace,
    };
    decoder.set_options(options.jpeg_set_out_colorspace(wanted));
    picture.stride = width * samples;
    picture.bytes.resize(height * picture.stride, 0);
    decoder.decode_into(&mut picture.bytes).map_err(|cause| cause.to_string())
}

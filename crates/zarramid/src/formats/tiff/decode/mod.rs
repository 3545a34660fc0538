//! Turns a segment's stored bytes into rows of pixels, a few rows at a time.
//!
//! `stream` decompresses, and then `bits` unpacks samples or `predictor` is undone. A `picture` is
//! decoded whole.

mod bits;
mod packbits;
mod picture;
mod predictor;
mod progress;
mod stream;

use super::structure::{Compression, Layout, Predictor, Segment, TiffFile};
use crate::base::{Buffer, ByteOrder, Result};
use picture::PictureDecoder;
use stream::SegmentStream;

/// Decodes one segment after another, keeping its buffers and its decompressor.
#[derive(Default)]
pub(super) struct SegmentDecoder {
    stream: SegmentStream,
    picture: PictureDecoder,
    /// One row, for the steps that can't work in place.
    row: Buffer,
}

impl SegmentDecoder {
    /// Returns the most bytes needed to decode this layout, not counting the output rows.
    pub fn memory(layout: &Layout) -> usize {
        match layout.compression {
            Compression::Picture(codec) => PictureDecoder::memory(codec, layout),
            _ => SegmentStream::memory(layout) + layout.row_bytes(),
        }
    }

    /// Returns the byte order of the rows from [`SegmentDecoder::read_rows`].
    pub fn byte_order(layout: &Layout) -> ByteOrder {
        let rebuilt = layout.is_packed()
            || layout.predictor == Predictor::FloatingPoint
            || matches!(layout.compression, Compression::Picture(_));
        if rebuilt { ByteOrder::Little } else { layout.order }
    }

    pub fn start(&mut self, file: &TiffFile, layout: &Layout, tables: &[u8], segment: Segment) -> Result<()> {
        match layout.compression {
            Compression::Picture(codec) => self.picture.start(file, layout, codec, tables, segment),
            _ => self.stream.start(file, layout, segment),
        }
    }

    /// Fills `rows`, which is aligned for the pixel type, with the segment's next rows.
    pub fn read_rows(&mut self, file: &TiffFile, layout: &Layout, rows: &mut [u8]) -> Result<()> {
        let (row_bytes, size, samples) = (layout.row_bytes(), layout.dtype.size(), layout.segment[2]);
        if let Compression::Picture(_) = layout.compression {
            return self.picture.read_rows(file, row_bytes, rows);
        }
        if layout.is_packed() {
            for row in rows.chunks_exact_mut(row_bytes) {
                self.stream.read(file, self.row.reset(layout.stored_row_bytes()))?;
                bits::unpack(&mut self.row, layout.page.frame.bits, layout.order, layout.dtype, row);
            }
            return Ok(());
        }
        self.stream.read(file, rows)?;
        for row in rows.chunks_exact_mut(row_bytes) {
            match layout.predictor {
                Predictor::None => break,
                Predictor::Horizontal => predictor::undo_horizontal(row, size, samples, layout.order),
                Predictor::FloatingPoint => predictor::undo_floating_point(row, size, samples, &mut self.row),
            }
        }
        Ok(())
    }

    /// Verifies the segment's checksum, if it has one. Only padding may be left unread.
    pub fn finish(&mut self, file: &TiffFile, layout: &Layout) -> Result<()> {
        match layout.compression {
            Compression::Deflate | Compression::Zstd => {
                self.stream.drain(file, self.row.reset(layout.row_bytes()), layout.segment[0])
            }
            _ => Ok(()),
        }
    }
}

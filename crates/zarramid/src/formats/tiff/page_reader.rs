//! Reads a region of one page. Regions and views here have the axes row, column, sample.

use std::ops::Range;

use super::decode::SegmentDecoder;
use super::structure::{Blanks, Compression, Directory, Layout, Segment, SegmentTable, TiffFile, tag};
use crate::base::{Buffer, DType, Dims, Region, Result, View};
use crate::formats::picture::PictureCodec;
use crate::formats::raw::{PIECE_BYTES, RawPixels, packed_strides};
use crate::formats::source::Receiver;

/// A page that is ready to be read.
pub(super) struct OpenPage {
    pub layout: Layout,
    pub table: SegmentTable,
    jpeg_tables: Vec<u8>,
}

impl OpenPage {
    /// Opens the page whose directory is at `offset`.
    pub fn new(file: &TiffFile, offset: u64, blanks: Blanks) -> Result<Self> {
        let directory = Directory::read(file, offset)?;
        let layout = Layout::parse(&directory, offset)?;
        let jpeg_tables = match layout.compression {
            Compression::Picture(PictureCodec::Jpeg) => directory.bytes(tag::JPEG_TABLES)?,
            _ => Vec::new(),
        };
        Ok(Self { table: SegmentTable::new(&directory, &layout, blanks)?, layout, jpeg_tables })
    }
}

/// Vertically adjacent segments, whose rows can share a band.
struct SegmentColumn {
    /// The number of the first segment. The others are consecutive.
    first: usize,
    /// The stored pixels, including padding on the right, down to the last wanted row.
    stored: Region,
}

impl SegmentColumn {
    /// Returns the columns that `region` touches: one for each sample plane of strips, or one for each tile.
    fn all(layout: &Layout, region: &Region) -> impl Iterator<Item = Self> + use<> {
        let (counts, [height, width, samples]) = (layout.segment_counts(), layout.segment);
        let mut tops = layout.segments().touching(region);
        let depth = if layout.page.tiled { 1 } else { std::mem::replace(&mut tops.shape[0], 1) };
        let bottom = rows(region).end;
        // In the order of the file: sample, then row, then column.
        tops.permuted(&[2, 0, 1]).indices().map(move |index| {
            let (sample, down, across) = (index[0], index[1], index[2]);
            let start = [down * height, across * width, sample * samples];
            let stored = Region::new(&start, &[(depth * height).min(bottom - start[0]), width, samples]);
            Self { first: (sample * counts[0] + down) * counts[1] + across, stored }
        })
    }

    fn segments(&self, layout: &Layout) -> impl Iterator<Item = (usize, Range<usize>)> + use<> {
        let (rows, height) = (rows(&self.stored), layout.segment[0]);
        (self.first..).zip(rows.clone().step_by(height).map(move |top| top..rows.end.min(top + height)))
    }

    fn band(&self, rows: Range<usize>) -> Region {
        std::iter::once(rows).chain(self.stored.ranges().skip(1)).collect()
    }
}

fn rows(region: &Region) -> Range<usize> {
    region.start[0]..region.start[0] + region.shape[0]
}

/// The buffers with which one thread reads pages.
#[derive(Default)]
pub(super) struct PageReader {
    decoder: SegmentDecoder,
    band: Buffer,
}

impl PageReader {
    /// Returns the most bytes needed to read a page with this layout.
    pub fn memory(layout: &Layout) -> usize {
        let height = if layout.page.tiled { layout.segment[0] } else { layout.page.frame.height };
        let band = band_height(layout).min(height) * layout.row_bytes();
        band + if layout.is_raw() { 0 } else { SegmentDecoder::memory(layout) }
    }

    pub fn read(
        &mut self,
        file: &TiffFile,
        page: &mut OpenPage,
        region: &Region,
        receive: &mut Receiver,
    ) -> Result<()> {
        SegmentColumn::all(&page.layout, region).try_for_each(|column| match page.layout.is_raw() {
            true => self.read_raw(file, page, &column, region, receive),
            false => self.decode(file, page, &column, region, receive),
        })
    }

    /// Reads a page that has no directory, as raw pixels in `layout` that start at `offset`.
    pub fn read_without_directory(
        &mut self,
        file: &TiffFile,
        layout: &Layout,
        offset: u64,
        region: &Region,
        receive: &mut Receiver,
    ) -> Result<()> {
        let (frame, samples) = (layout.page.frame, layout.segment[2]);
        let touched = layout.segments().touching(region);
        (touched.start[2]..touched.start[2] + touched.shape[2]).try_for_each(|plane| {
            let stored = Region::new(&[0, 0, plane * samples], &[frame.height, frame.width, samples]);
            let offset = offset + (plane * stored.volume() * layout.dtype.size()) as u64;
            self.read_run(file, layout.dtype, offset, &stored, region, receive)
        })
    }

    /// Reads uncompressed segments, merging those that are adjacent in the file into one run.
    fn read_raw(
        &mut self,
        file: &TiffFile,
        OpenPage { layout, table, .. }: &mut OpenPage,
        column: &SegmentColumn,
        region: &Region,
        receive: &mut Receiver,
    ) -> Result<()> {
        let size = |rows: &Range<usize>| (rows.len() * layout.row_bytes()) as u64;
        let mut locate = |(number, rows)| match table.get(file, number)? {
            Some(Segment { offset, len }) if len < size(&rows) => {
                Err(file.damaged(format_args!("the strip or tile at byte {offset} holds too few pixels")))
            }
            segment => Ok((segment.map(|segment| segment.offset), rows)),
        };
        let mut segments = column.segments(layout).map(&mut locate).peekable();
        while let Some((offset, mut rows)) = segments.next().transpose()? {
            while let Some(Ok((_, more))) = segments.next_if(|next| {
                next.as_ref().is_ok_and(|(next, _)| *next == offset.map(|offset| offset + size(&rows)))
            }) {
                rows.end = more.end;
            }
            let stored = column.band(rows);
            match offset {
                Some(offset) => self.read_run(file, layout.dtype, offset, &stored, region, receive)?,
                None => deliver_zeros(layout.dtype, &stored.intersect(region), receive)?,
            }
        }
        Ok(())
    }

    /// Delivers the part of `region` within `stored`, whose raw pixels start at `offset`.
    fn read_run(
        &mut self,
        file: &TiffFile,
        dtype: DType,
        offset: u64,
        stored: &Region,
        region: &Region,
        receive: &mut Receiver,
    ) -> Result<()> {
        // Read all samples, since picking among interleaved ones would take a read for each pixel.
        let mut wanted = stored.intersect(region).relative_to(stored);
        (wanted.start[2], wanted.shape[2]) = (0, stored.shape[2]);
        let strides = &packed_strides(&stored.shape, dtype);
        let pixels = RawPixels { file: &file.input, offset, strides, dtype, order: file.order };
        pixels.read(&wanted, &mut self.band, &mut |piece, view| {
            let start: Dims = piece.start.iter().zip(&stored.start).map(|(at, origin)| at + origin).collect();
            deliver(&Region::new(&start, &piece.shape), view, region, receive)
        })
    }

    /// Decodes segments into bands of rows. Small segments share a band, and a large one fills several.
    fn decode(
        &mut self,
        file: &TiffFile,
        OpenPage { layout, table, jpeg_tables }: &mut OpenPage,
        column: &SegmentColumn,
        region: &Region,
        receive: &mut Receiver,
    ) -> Result<()> {
        let (row_bytes, Range { start: mut top, end: bottom }) = (layout.row_bytes(), rows(&column.stored));
        let height = band_height(layout).min(bottom - top);
        let band = self.band.reset(height * row_bytes);
        for (number, mut rows) in column.segments(layout) {
            let segment = table.get(file, number)?;
            if let Some(segment) = segment {
                self.decoder.start(file, layout, jpeg_tables, segment)?;
            }
            let reaches_end = rows.len() == layout.segment[0] || rows.end == layout.page.frame.height;
            while !rows.is_empty() {
                let end = rows.end.min(top + height);
                let target = &mut band[(rows.start - top) * row_bytes..(end - top) * row_bytes];
                match segment {
                    Some(_) => self.decoder.read_rows(file, layout, target)?,
                    None => target.fill(0),
                }
                rows.start = end;
                if segment.is_some() && rows.is_empty() && reaches_end {
                    self.decoder.finish(file, layout)?;
                }
                if end == bottom.min(top + height) {
                    let filled = column.band(top..end);
                    let order = SegmentDecoder::byte_order(layout);
                    let view = View::dense(band, layout.dtype, &filled.shape).with_byte_order(order);
                    deliver(&filled, &view, region, receive)?;
                    top = end;
                }
            }
        }
        Ok(())
    }
}

fn band_height(layout: &Layout) -> usize {
    (PIECE_BYTES / layout.row_bytes()).max(1)
}

/// Delivers the part of `view` that lies in `region`. `view` covers `covered`.
fn deliver(covered: &Region, view: &View, region: &Region, receive: &mut Receiver) -> Result<()> {
    let piece = covered.intersect(region);
    if piece.is_empty() { Ok(()) } else { receive(&piece, &view.part(&piece.relative_to(covered))) }
}

/// Delivers zeros for pixels that the file doesn't store.
pub(super) fn deliver_zeros(dtype: DType, region: &Region, receive: &mut Receiver) -> Result<()> {
    receive(region, &View::strided(&[0; 8], 0, dtype, &region.shape, &[0; 3])?)
}

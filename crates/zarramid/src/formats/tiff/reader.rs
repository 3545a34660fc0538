//! Reads a region of an image, plane by plane.

use super::image::Tiff;
use super::page_reader::{OpenPage, PageReader, deliver_zeros};
use super::series::PlaneOffset;
use super::structure::TiffFile;
use crate::base::{Buffer, DType, Dims, Region, Result, View};
use crate::formats::cached::cached;
use crate::formats::source::{Reader, Receiver, Source, SourceInfo};

/// One thread's access to a [`Tiff`]. It keeps at most one other file of a set open.
struct TiffReader<'a> {
    tiff: &'a Tiff,
    pages: PageReader,
    /// The member file that was read last, with its number.
    member: Option<(usize, TiffFile)>,
    /// The page that was read last, with its file's number and its directory's offset.
    page: Option<((usize, u64), OpenPage)>,
    signed: Buffer,
}

impl TiffReader<'_> {
    /// Reads a region of rows, columns and samples.
    fn read_plane(&mut self, plane: usize, region: &Region, receive: &mut Receiver) -> Result<()> {
        let Tiff { file, members, planes, layout, blanks, .. } = self.tiff;
        let Some(location) = planes.locate(plane) else {
            return deliver_zeros(layout.dtype, region, receive);
        };
        let file = match location.file {
            0 => &**file,
            number => cached(&mut self.member, number, || TiffFile::open(&members[number - 1]))?,
        };
        match location.place {
            PlaneOffset::Pixels(offset) => {
                self.pages.read_without_directory(file, layout, offset, region, receive)
            }
            PlaneOffset::Directory(offset) => {
                let page =
                    cached(&mut self.page, (location.file, offset), || OpenPage::new(file, offset, *blanks))?;
                if page.layout.page.frame != layout.page.frame {
                    return Err(file.damaged("it has changed since it was opened"));
                }
                self.pages.read(file, page, region, receive)
            }
        }
    }
}

impl Reader for TiffReader<'_> {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        const NEW_AXIS: usize = 3;
        let arrangement = &self.tiff.arrangement;
        let page_axes: Dims = arrangement.page_axes().map(|axis| axis.unwrap_or(NEW_AXIS)).collect();
        let planes = &arrangement.planes;
        let (all, has_offset, mut signed) = (
            planes.cells(),
            self.tiff.info.dtype != self.tiff.layout.dtype,
            std::mem::take(&mut self.signed),
        );
        for index in planes.touching(region).indices() {
            let plane = planes.region(&index);
            let wanted = arrangement.in_page(&plane.intersect(region).relative_to(&plane));
            self.read_plane(all.position(&index), &wanted, &mut |piece, view| {
                let view = if has_offset { without_offset(view, &mut signed) } else { view.clone() };
                receive(&arrangement.in_image(piece, &plane), &view.with_axis(NEW_AXIS).permuted(&page_axes))
            })?;
        }
        self.signed = signed;
        Ok(())
    }
}

/// Returns the signed 16-bit values of `pixels`, which are stored with 32768 added.
fn without_offset<'b>(pixels: &View, buffer: &'b mut Buffer) -> View<'b> {
    pixels.copied_to(buffer);
    buffer.as_chunks_mut().0.iter_mut().for_each(|[_, high]: &mut [u8; 2]| *high ^= 0x80);
    View::dense(buffer, DType::Int16, pixels.shape())
}

impl Source for Tiff {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(TiffReader {
            tiff: self,
            pages: PageReader::default(),
            member: None,
            page: None,
            signed: Buffer::default(),
        })
    }
}

//! Reads a region of an image, plane by plane.

use super::image::Tiff;
use super::page_reader::{OpenPage, PageReader, deliver_zeros};
use super::series::PlaneOffset;
use super::structure::TiffFile;
use crate::base::{Dims, Region, Result};
use crate::formats::source::{Reader, Receiver, Source, SourceInfo};

/// One thread's access to a [`Tiff`]. It keeps at most one other file of a set open.
struct TiffReader<'a> {
    tiff: &'a Tiff,
    pages: PageReader,
    /// The member file that was read last, with its number.
    member: Option<(usize, TiffFile)>,
    /// The page that was read last, with its file's number and its directory's offset.
    page: Option<((usize, u64), OpenPage)>,
}

impl TiffReader<'_> {
    /// Reads a region of rows, columns and samples.
    fn read_plane(&mut self, plane: usize, region: &Region, receive: &mut Receiver) -> Result<()> {
        let Tiff { file, members, planes, layout, .. } = self.tiff;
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
                let page = cached(&mut self.page, (location.file, offset), || OpenPage::new(file, offset))?;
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
        let all = planes.cells();
        for index in planes.touching(region).indices() {
            let plane = planes.region(&index);
            let wanted = arrangement.in_page(&plane.intersect(region).relative_to(&plane));
            self.read_plane(all.position(&index), &wanted, &mut |piece, view| {
                receive(
                    &arrangement.in_image(piece, &plane),
                    &view.clone().with_axis(NEW_AXIS).permuted(&page_axes),
                )
            })?;
        }
        Ok(())
    }
}

/// Returns the value in `slot` if it has this `key`, and otherwise replaces it with a new value.
fn cached<K: PartialEq, V>(
    slot: &mut Option<(K, V)>,
    key: K,
    make: impl FnOnce() -> Result<V>,
) -> Result<&mut V> {
    let entry = match slot.take().filter(|(cached, _)| *cached == key) {
        Some(entry) => entry,
        None => (key, make()?),
    };
    Ok(&mut slot.insert(entry).1)
}

impl Source for Tiff {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(TiffReader { tiff: self, pages: PageReader::default(), member: None, page: None })
    }
}

//! One image of a TIFF file, ready to be read.

use std::sync::Arc;

use super::arrangement::Arrangement;
use super::dialect;
use super::page_reader::{OpenPage, PageReader};
use super::series::{Planes, TiffSeries};
use super::structure::{Blanks, Compression, Layout, Page, Predictor, TiffFile};
use crate::base::{DType, Result, volume};
use crate::formats::acquisition::Acquisition;
use crate::formats::format::OpenRequest;
use crate::formats::input_file::InputFile;
use crate::formats::raw::EFFICIENT_RUN_BYTES;
use crate::formats::source::{Source, SourceInfo, Transposed};
use crate::storage::Location;
use crate::zarr::Description;

/// One image of a TIFF file, or of a set of files that belong together.
pub(super) struct Tiff {
    pub(super) info: SourceInfo,
    pub(super) file: Arc<TiffFile>,
    /// The other files of the set, which readers open as needed.
    pub(super) members: Vec<Location>,
    pub(super) arrangement: Arrangement,
    pub(super) planes: Planes,
    /// The layout of one page. The others have its size and type, but may be stored differently.
    pub(super) layout: Layout,
    pub(super) blanks: Blanks,
    exported: Option<Description>,
}

impl Tiff {
    /// Opens the requested series.
    pub fn open(input: InputFile, request: OpenRequest) -> Result<Vec<Self>> {
        Self::open_series(TiffFile::new(input)?, None, request)
    }

    /// Like [`open`](Self::open), for an OME-XML companion file. Returns `None` if `path` isn't one.
    pub fn open_companion(path: &Location, request: OpenRequest) -> Result<Option<Vec<Self>>> {
        let Some((first, text)) = dialect::read_companion(path)? else { return Ok(None) };
        let mut all = Self::open_series(first, Some(text), request)?;
        for tiff in &mut all {
            tiff.info.origin = path.to_string();
            tiff.info.files.push(path.clone());
        }
        Ok(Some(all))
    }

    fn open_series(file: TiffFile, description: Option<String>, request: OpenRequest) -> Result<Vec<Self>> {
        let file = Arc::new(file);
        let all = dialect::select(&file, &Page::scan(&file)?, description, request)?;
        all.into_iter()
            .zip(request.series.first()..)
            .map(|(series, number)| Self::new(file.clone(), series, number))
            .collect()
    }

    fn new(file: Arc<TiffFile>, mut series: TiffSeries, number: usize) -> Result<Self> {
        let (directory, blanks) = (series.model.directory, series.blanks);
        let OpenPage { layout, .. } = match series.model_file {
            0 => OpenPage::new(&file, directory, blanks)?,
            number => OpenPage::new(&TiffFile::open(&series.members[number - 1])?, directory, blanks)?,
        };
        if layout.compression == Compression::PackBits && layout.predictor != Predictor::None {
            let notice = "it has PackBits with a predictor. zarramid undoes the predictor, but libtiff \
                          ignores it. If the image looks streaked, save it again with Deflate";
            series.acquisition.notices.push(notice.into());
        }
        let shape = &series.arrangement.planes.shape;
        if volume(shape).saturating_mul(layout.dtype.size()) > isize::MAX as usize {
            return Err(file.damaged(format_args!("it claims an image of shape {shape:?}")));
        }
        let (description, dropped_axes) = series.acquisition.describe(&series.axes);
        let Acquisition { metadata, notices, axes_are_guessed, .. } = series.acquisition;
        let dtype = if series.has_signed_offset { DType::Int16 } else { layout.dtype };
        let info = SourceInfo {
            files: [file.path.clone()].into_iter().chain(series.members.iter().cloned()).collect(),
            series: number,
            dropped_axes,
            block: block(&series.arrangement, &layout),
            efficient_read: efficient_read(&series.arrangement, &layout),
            reader_memory: PageReader::memory(&layout) * (1 + usize::from(series.has_signed_offset)),
            description,
            axes_are_guessed,
            notices: notices.iter().map(|notice| format!("{file}: {notice}")).collect(),
            metadata,
            ..SourceInfo::new(file.to_string(), shape, dtype)
        };
        Ok(Self {
            info,
            file,
            members: series.members,
            arrangement: series.arrangement,
            planes: series.planes,
            layout,
            blanks,
            exported: series.exported,
        })
    }

    /// Returns the image. One that zarramid exported gets back what OME-XML has no place for.
    pub fn into_source(mut self) -> Arc<dyn Source> {
        let Some(description) = self.exported.take() else { return Arc::new(self) };
        let origins =
            Vec::from_iter(description.axes.iter().map(|axis| self.info.description.position(axis.name)));
        Arc::new(Transposed::new(self, origins, description))
    }
}

/// Returns the block shape: one segment, or for raw strips one pixel with its interleaved samples.
fn block(arrangement: &Arrangement, layout: &Layout) -> Vec<usize> {
    let unit = if layout.is_raw() && !layout.page.tiled { [1, 1, layout.segment[2]] } else { layout.segment };
    let axes = arrangement.page_axes().zip(&arrangement.planes.shape);
    axes.map(|(page_axis, &len)| page_axis.map_or(1, |axis| unit[axis].min(len))).collect()
}

/// Returns the efficient read shape. Partial rows of raw strips take a read each, so they should be long.
fn efficient_read(arrangement: &Arrangement, layout: &Layout) -> Vec<usize> {
    let columns =
        if layout.is_raw() && !layout.page.tiled { EFFICIENT_RUN_BYTES / layout.dtype.size() } else { 1 };
    arrangement.page_axes().map(|page_axis| if page_axis == Some(1) { columns } else { 1 }).collect()
}

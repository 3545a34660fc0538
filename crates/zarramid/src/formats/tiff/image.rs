//! One image of a TIFF file, ready to be read.

use std::sync::Arc;

use super::arrangement::Arrangement;
use super::dialect;
use super::page_reader::{OpenPage, PageReader};
use super::series::{Planes, TiffSeries};
use super::structure::{Compression, Layout, Page, Predictor, TiffFile};
use crate::base::{Result, volume};
use crate::formats::choice::SeriesChoice;
use crate::formats::input_file::InputFile;
use crate::formats::raw::EFFICIENT_RUN_BYTES;
use crate::formats::source::SourceInfo;
use crate::storage::Location;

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
}

impl Tiff {
    /// Opens the `wanted` series.
    pub fn open(input: InputFile, wanted: SeriesChoice) -> Result<Vec<Self>> {
        Self::open_series(TiffFile::new(input)?, None, wanted)
    }

    /// Like [`open`](Self::open), for an OME-XML companion file. Returns `None` if `path` isn't one.
    pub fn open_companion(path: &Location, wanted: SeriesChoice) -> Result<Option<Vec<Self>>> {
        let Some((first, text)) = dialect::read_companion(path)? else { return Ok(None) };
        let mut all = Self::open_series(first, Some(text), wanted)?;
        for tiff in &mut all {
            tiff.info.origin = path.to_string();
            tiff.info.files.push(path.clone());
        }
        Ok(Some(all))
    }

    fn open_series(file: TiffFile, description: Option<String>, wanted: SeriesChoice) -> Result<Vec<Self>> {
        let all = dialect::select(&file, &Page::scan(&file)?, description, wanted)?;
        let file = Arc::new(file);
        all.into_iter()
            .zip(wanted.first()..)
            .map(|(series, number)| Self::new(file.clone(), series, number))
            .collect()
    }

    fn new(file: Arc<TiffFile>, mut series: TiffSeries, number: usize) -> Result<Self> {
        let OpenPage { layout, .. } = match series.model_file {
            0 => OpenPage::new(&file, series.model.directory)?,
            number => OpenPage::new(&TiffFile::open(&series.members[number - 1])?, series.model.directory)?,
        };
        if layout.compression == Compression::PackBits && layout.predictor != Predictor::None {
            let notice = "it has PackBits with a predictor. zarramid undoes the predictor, but libtiff \
                          ignores it. If the image looks streaked, save it again with Deflate";
            series.notices.push(notice.into());
        }
        let shape = &series.arrangement.planes.shape;
        if volume(shape).saturating_mul(layout.dtype.size()) > isize::MAX as usize {
            return Err(file.damaged(format_args!("it claims an image of shape {shape:?}")));
        }
        let info = SourceInfo {
            files: [file.path.clone()].into_iter().chain(series.members.iter().cloned()).collect(),
            series: number,
            dropped_axes: series.dropped_axes,
            block: block(&series.arrangement, &layout),
            efficient_read: efficient_read(&series.arrangement, &layout),
            reader_memory: PageReader::memory(&layout),
            description: series.description,
            axes_are_guessed: series.axes_are_guessed,
            notices: series.notices,
            ..SourceInfo::new(file.to_string(), shape, layout.dtype)
        };
        Ok(Self {
            info,
            file,
            members: series.members,
            arrangement: series.arrangement,
            planes: series.planes,
            layout,
        })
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

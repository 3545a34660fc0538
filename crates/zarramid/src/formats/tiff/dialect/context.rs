//! The input and the error type that all dialects share.

use std::sync::Arc;

use roxmltree::Document;

use crate::base::{Error, Result, if_usable};
use crate::formats::choice::{SeriesSummary, choose};
use crate::formats::dimensions::{Dimensions, MAX_PLANES};
use crate::formats::format::OpenRequest;
use crate::formats::tiff::page_reader::OpenPage;
use crate::formats::tiff::series::{Planes, TiffSeries};
use crate::formats::tiff::structure::{Blanks, Directory, Page, TiffFile, tag};
use crate::formats::xml;
use crate::zarr::AxisName;

/// The most series that one stack of pages is split into.
pub(super) const MAX_SERIES: usize = 1 << 16;

/// The file that a dialect interprets.
pub(super) struct DialectInput<'a> {
    pub(super) file: &'a Arc<TiffFile>,
    /// Never empty.
    pub(super) pages: &'a [Page],
    /// The first page's directory, and its description.
    pub(super) first: Directory<'a>,
    pub(super) description: String,
    /// The start of the name of the program that wrote it.
    pub(super) software: String,
    pub(super) request: OpenRequest,
}

/// Why a dialect gave no image.
pub(super) enum DialectError {
    /// The metadata is unusable for the given reason, but the pages may be fine.
    Mismatch(String),
    Fatal(Error),
}

impl From<Error> for DialectError {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

/// Returns a [`DialectError::Mismatch`] with a formatted reason.
macro_rules! mismatch {
    ($($reason:tt)*) => {
        return Err(DialectError::Mismatch(format!($($reason)*)))
    };
}
pub(super) use mismatch;

/// Parses metadata that is XML.
pub(super) fn parse_xml(text: &str) -> Result<Document<'_>, DialectError> {
    xml::parse(text).map_err(DialectError::Mismatch)
}

/// Makes the series of `planes`, which are counted along `dimensions`. They are named after `image`.
pub(super) fn split_series(
    model: Page,
    dimensions: &Dimensions,
    names: [AxisName; 3],
    planes: &Planes,
    image: Option<&str>,
) -> Result<Vec<TiffSeries>, DialectError> {
    if dimensions.series_count() > MAX_SERIES {
        mismatch!("it describes over {MAX_SERIES} series");
    }
    if dimensions.axes().iter().any(|&(name, len)| len > 1 && names[..2].contains(&name)) {
        mismatch!("it stacks the pages along their own rows or columns");
    }
    let part = |number| {
        let mut series = TiffSeries::part_of(model, dimensions, names, planes, number);
        series.acquisition.name = dimensions.series_name(image, number);
        series
    };
    Ok((0..dimensions.series_count()).map(part).collect())
}

impl<'a> DialectInput<'a> {
    pub(super) fn new(
        file: &'a Arc<TiffFile>,
        pages: &'a [Page],
        first: Directory<'a>,
        description: String,
        request: OpenRequest,
    ) -> Result<Self> {
        let software = if_usable(first.start_of_text(tag::SOFTWARE, 64))?.unwrap_or_default();
        Ok(Self { file, pages, first, description, software, request })
    }

    pub(super) fn has_tag(&self, tag: u16) -> bool {
        self.first.field(tag).is_some()
    }

    pub(super) fn directory_of(&self, page: &Page) -> Result<Directory<'a>> {
        Directory::read(self.file, page.directory)
    }

    pub(super) fn description_of(&self, page: &Page) -> Result<String> {
        self.directory_of(page)?.text(tag::IMAGE_DESCRIPTION)
    }

    /// Refuses a slide whose tiles overlap, or returns the notice for a lenient request.
    pub(super) fn tolerate_overlap(&self) -> Result<String> {
        let problem = "its tiles overlap, and only the scanner's own software can join them";
        self.request.tolerate(
            self.file,
            problem,
            "they are laid side by side, and show some of the tissue twice",
        )
    }

    /// Returns the requested ones of `all` series.
    pub(super) fn choose_series(&self, all: Vec<TiffSeries>) -> Result<Vec<TiffSeries>, DialectError> {
        Ok(self.choose(all, |series| series.into())?)
    }
    pub(super) fn choose<T>(
        &self,
        candidates: Vec<T>,
        summarize: impl Fn(&T) -> SeriesSummary,
    ) -> Result<Vec<T>> {
        choose(self.file, self.request.series, candidates, summarize)
    }

    /// Returns the pages that aren't reduced copies or masks, or all pages if that would leave none.
    pub(super) fn main_pages(&self) -> Vec<Page> {
        let has_main = self.pages.iter().any(|page| !page.auxiliary);
        self.pages.iter().filter(|page| !(has_main && page.auxiliary)).copied().collect()
    }

    /// Locates the planes of a stack in which only the first has a directory, and the rest follow its pixels.
    pub(super) fn contiguous_planes(&self, page: &Page, count: usize) -> Result<Planes, DialectError> {
        let OpenPage { layout, table, .. } = OpenPage::new(self.file, page.directory, Blanks::All)?;
        // A plane that was saved on its own often keeps its stack's description. Unlike a truncated
        // stack, it isn't followed by anything that could be another plane.
        let has_more_planes = |start: u64, len: u64| {
            !(start..start.saturating_add(len.saturating_mul(count as u64))).contains(&page.directory)
                && self.file.input.len - start >= 2 * len
        };
        match table.single_run(self.file, &layout)? {
            Some(first) if count <= MAX_PLANES && has_more_planes(first.offset, first.len) => {
                let len = first.len.saturating_mul(count as u64);
                self.file.input.check_range(
                    first.offset,
                    len,
                    format_args!("its stack of {count} planes"),
                )?;
                Ok(Planes::Contiguous(first))
            }
            _ => mismatch!("it describes {count} planes, but the file has 1"),
        }
    }
}

/// Locates the planes of a stack that has one page for each.
pub(super) fn one_page_each(pages: &[Page], count: usize) -> Result<Planes, DialectError> {
    if pages.len() != count {
        mismatch!("it describes {count} planes, but the file has {}", pages.len());
    }
    if pages.iter().any(|page| page.frame != pages[0].frame) {
        mismatch!("the pages of its stack differ in size or type");
    }
    Ok(Planes::from_pages(pages))
}

//! The input and the error type that all dialects share.

use crate::base::{Error, Result};
use crate::formats::choice::{SeriesChoice, SeriesSummary, choose};
use crate::formats::tiff::page_reader::OpenPage;
use crate::formats::tiff::series::Planes;
use crate::formats::tiff::structure::{Directory, MAX_PLANES, Page, TiffFile};

/// The file that a dialect interprets.
pub(super) struct DialectInput<'a> {
    pub(super) file: &'a TiffFile,
    /// Never empty.
    pub(super) pages: &'a [Page],
    /// The first page's directory, and its description.
    pub(super) first: Directory<'a>,
    pub(super) description: String,
    pub(super) wanted: SeriesChoice,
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

impl DialectInput<'_> {
    pub(super) fn choose<T>(
        &self,
        candidates: Vec<T>,
        summarize: impl Fn(&T) -> SeriesSummary,
    ) -> Result<Vec<T>> {
        choose(self.file, self.wanted, candidates, summarize)
    }

    /// Returns the pages that aren't reduced copies or masks, or all pages if that would leave none.
    pub(super) fn main_pages(&self) -> Vec<Page> {
        let has_main = self.pages.iter().any(|page| !page.auxiliary);
        self.pages.iter().filter(|page| !(has_main && page.auxiliary)).copied().collect()
    }

    /// Locates the planes of a stack in which only the first has a directory, and the rest follow its pixels.
    pub(super) fn contiguous_planes(&self, page: &Page, count: usize) -> Result<Planes, DialectError> {
        let OpenPage { layout, table, .. } = OpenPage::new(self.file, page.directory)?;
        // A plane that was saved on its own often keeps its stack's description. Unlike a truncated
        // stack, it isn't followed by anything that could be another plane.
        let has_more_planes = |start: u64, len: u64| {
            !(start..start.saturating_add(len.saturating_mul(count as u64))).contains(&page.directory)
                && self.file.input.len - start >= 2 * len
        };
        match table.single_run(self.file, &layout)? {
            Some(first) if count <= MAX_PLANES && has_more_planes(first.offset, first.len) => {
                let len = first.len.saturating_mul(count as u64);
                self.file.check_range(first.offset, len, format_args!("its stack of {count} planes"))?;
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

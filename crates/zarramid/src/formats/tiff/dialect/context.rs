//! What all dialects are given, and how they report metadata that does not fit the pages.

use crate::base::{Error, Result};
use crate::formats::choice::{SeriesChoice, SeriesSummary, choose};
use crate::formats::tiff::page_reader::OpenPage;
use crate::formats::tiff::series::Planes;
use crate::formats::tiff::structure::{Directory, MAX_PLANES, Page, TiffFile};

/// What every dialect starts from.
pub(super) struct DialectInput<'a> {
    pub(super) file: &'a TiffFile,
    /// At least one.
    pub(super) pages: &'a [Page],
    /// The first page's directory, and its description.
    pub(super) first: Directory<'a>,
    pub(super) description: String,
    /// The series that the user asked for.
    pub(super) wanted: SeriesChoice,
}

/// Why a dialect gave no image.
pub(super) enum DialectError {
    /// Its metadata is unusable, for the given reason, but the pages may be fine.
    Mismatch(String),
    Fatal(Error),
}

impl From<Error> for DialectError {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

/// Returns a [`CommitFailure::Mismatch`] with a formatted reason.
macro_rules! mismatch {
    ($($reason:tt)*) => {
        return Err(DialectError::Mismatch(format!($($reason)*)))
    };
}
pub(super) use mismatch;

impl DialectInput<'_> {
    /// The candidates that the user asked for.
    pub(super) fn choose<T>(
        &self,
        candidates: Vec<T>,
        summarize: impl Fn(&T) -> SeriesSummary,
    ) -> Result<Vec<T>> {
        choose(self.file, self.wanted, candidates, summarize)
    }

    /// The pages that aren't smaller copies or masks; all of them, if there are no others.
    pub(super) fn main_pages(&self) -> Vec<Page> {
        let any = self.pages.iter().any(|page| !page.auxiliary);
        self.pages.iter().filter(|page| !(any && page.auxiliary)).copied().collect()
    }

    /// The planes of a stack in which only the first has a directory, and the rest follow its pixels.
    pub(super) fn back_to_back(&self, page: &Page, count: usize) -> Result<Planes, DialectError> {
        let OpenPage { layout, table, .. } = OpenPage::new(self.file, page.directory)?;
        // A plane that was saved on its own often keeps its stack's description. Unlike a stack
        // that was cut short, it has nothing after it that could be another plane.
        let followed = |start: u64, len: u64| {
            !(start..start.saturating_add(len.saturating_mul(count as u64))).contains(&page.directory)
                && self.file.input.len - start >= 2 * len
        };
        match table.single_run(self.file, &layout)? {
            Some(first) if count <= MAX_PLANES && followed(first.offset, first.len) => {
                let len = first.len.saturating_mul(count as u64);
                self.file.require(first.offset, len, format_args!("its stack of {count} planes"))?;
                Ok(Planes::BackToBack(first))
            }
            _ => mismatch!("it describes {count} planes, but the file has 1"),
        }
    }
}

/// The planes of a stack with one page for each.
pub(super) fn one_page_each(pages: &[Page], count: usize) -> Result<Planes, DialectError> {
    if pages.len() != count {
        mismatch!("it describes {count} planes, but the file has {}", pages.len());
    }
    if pages.iter().any(|page| page.frame != pages[0].frame) {
        mismatch!("the pages of its stack differ in size or type");
    }
    Ok(Planes::of(pages))
}

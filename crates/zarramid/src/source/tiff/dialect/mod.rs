//! The conventions by which writers say how their pages form images.
//!
//! Metadata is only believed if it fits the pages. If it doesn't, the pages are read as if there
//! were none, and a notice says why.

mod imagej;
mod imagej_extras;
mod members;
mod ndtiff;
mod ome;
mod plain;
mod resolution;
mod shaped;

use super::page_reader::OpenPage;
use super::series::{Planes, Series};
use super::structure::{Directory, MAX_PLANES, Page, TiffFile, tag};
use crate::error::{Error, Result};
use crate::source::choice::{Summary, Wanted, choose};
pub(super) use ome::companion;

/// What every dialect starts from.
struct Context<'a> {
    file: &'a TiffFile,
    /// At least one.
    pages: &'a [Page],
    /// The first page's directory, and its description.
    first: Directory<'a>,
    description: String,
    /// The series that the user asked for.
    wanted: Wanted,
}

/// Why a dialect gave no image.
enum Failure {
    /// Its metadata is unusable, for the given reason, but the pages may be fine.
    Mismatch(String),
    Fatal(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

/// Returns a [`Failure::Mismatch`] with a formatted reason.
macro_rules! mismatch {
    ($($reason:tt)*) => {
        return Err($crate::source::tiff::dialect::Failure::Mismatch(format!($($reason)*)))
    };
}
use mismatch;

/// The series that are `wanted`. A companion file's `description` replaces the file's own.
pub(super) fn select(
    file: &TiffFile,
    pages: &[Page],
    description: Option<String>,
    wanted: Wanted,
) -> Result<Vec<Series>> {
    let first = Directory::read(file, pages[0].directory)?;
    let description = description.map_or_else(|| description_of(&first), Ok)?;
    let context = Context { file, pages, description, first, wanted };
    let (dialect, outcome) = if ome::recognizes(&context.description) {
        ("OME", ome::select(&context))
    } else if ndtiff::recognizes(file) {
        ("NDTiff", ndtiff::select(&context))
    } else if imagej::recognizes(&context.description) {
        ("ImageJ", imagej::select(&context))
    } else if shaped::recognizes(&context.description) {
        ("tifffile", shaped::select(&context))
    } else {
        return plain::select(&context);
    };
    match outcome {
        Ok(series) => Ok(series),
        Err(Failure::Fatal(error)) => Err(error),
        Err(Failure::Mismatch(reason)) => {
            let notice = format!("its {dialect} metadata was ignored, because {reason}");
            let mut series = plain::select(&context).map_err(|error| error.about(&notice))?;
            series.iter_mut().for_each(|series| series.notices.insert(0, notice.clone()));
            Ok(series)
        }
    }
}

/// Tifffile puts its own description second if the user gives one.
fn description_of(directory: &Directory) -> Result<String> {
    let first = directory.text(tag::IMAGE_DESCRIPTION)?;
    if ome::recognizes(&first) || imagej::recognizes(&first) || first.starts_with("Aperio") {
        return Ok(first);
    }
    Ok(directory.second_text(tag::IMAGE_DESCRIPTION)?.filter(|it| shaped::recognizes(it)).unwrap_or(first))
}

impl Context<'_> {
    /// The candidates that the user asked for.
    fn choose<T>(&self, candidates: Vec<T>, summarize: impl Fn(&T) -> Summary) -> Result<Vec<T>> {
        choose(self.file, self.wanted, candidates, summarize)
    }

    /// The pages that aren't smaller copies or masks; all of them, if there are no others.
    fn main_pages(&self) -> Vec<Page> {
        let any = self.pages.iter().any(|page| !page.auxiliary);
        self.pages.iter().filter(|page| !(any && page.auxiliary)).copied().collect()
    }

    /// The planes of a stack in which only the first has a directory, and the rest follow its pixels.
    fn back_to_back(&self, page: &Page, count: usize) -> Result<Planes, Failure> {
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
fn one_page_each(pages: &[Page], count: usize) -> Result<Planes, Failure> {
    if pages.len() != count {
        mismatch!("it describes {count} planes, but the file has {}", pages.len());
    }
    if pages.iter().any(|page| page.frame != pages[0].frame) {
        mismatch!("the pages of its stack differ in size or type");
    }
    Ok(Planes::of(pages))
}

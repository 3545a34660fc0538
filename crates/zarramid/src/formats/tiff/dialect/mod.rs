//! The metadata conventions that say how a TIFF's pages form images.
//!
//! Each dialect has a `recognizes` and a `select` function. If its metadata doesn't fit the pages, they are
//! read as a `plain` TIFF, and a notice says why.

mod context;
mod imagej;
mod imagej_extras;
mod members;
mod ndtiff;
mod ome;
mod plain;
mod resolution;
mod shaped;

use super::series::TiffSeries;
use super::structure::{Directory, Page, TiffFile, tag};
use crate::base::Result;
use crate::formats::choice::SeriesChoice;
use context::{DialectError, DialectInput};
pub(crate) use ome::read_companion;

/// Returns the `wanted` series. A companion file's `description` replaces the file's own.
pub(super) fn select(
    file: &TiffFile,
    pages: &[Page],
    description: Option<String>,
    wanted: SeriesChoice,
) -> Result<Vec<TiffSeries>> {
    let first = Directory::read(file, pages[0].directory)?;
    let description = description.map_or_else(|| main_description(&first), Ok)?;
    let context = DialectInput { file, pages, description, first, wanted };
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
        Err(DialectError::Fatal(error)) => Err(error),
        Err(DialectError::Mismatch(reason)) => {
            let notice = format!("its {dialect} metadata was ignored, because {reason}");
            let mut series = plain::select(&context).map_err(|error| error.context(&notice))?;
            series.iter_mut().for_each(|series| series.notices.insert(0, notice.clone()));
            Ok(series)
        }
    }
}

/// Reads the description that decides a file's dialect.
fn main_description(directory: &Directory) -> Result<String> {
    let first = directory.text(tag::IMAGE_DESCRIPTION)?;
    let is_other = ome::recognizes(&first) || imagej::recognizes(&first) || first.starts_with("Aperio");
    if is_other { Ok(first) } else { shaped::description_of(directory) }
}

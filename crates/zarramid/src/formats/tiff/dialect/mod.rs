//! The metadata conventions that say how a TIFF's pages form images.
//!
//! Each dialect has a `recognizes` and a `select` function, and a line in [`DIALECTS`]. A file without one is
//! read as a `plain` TIFF. So is a file whose metadata doesn't fit its pages, but only on a lenient request.

mod context;
mod electron;
mod fluoview;
mod harmony;
mod imagej;
mod imagej_extras;
mod lsm;
mod metaseries;
mod micromanager;
mod ndpi;
mod ndtiff;
mod ome;
mod own_metadata;
mod philips;
mod plain;
mod qptiff;
mod resolution;
mod scanimage;
mod scn;
mod shaped;
mod stk;
mod svs;
mod ventana;

use std::sync::Arc;

use self::context::{DialectError, DialectInput};
use super::series::TiffSeries;
use super::structure::{Blanks, Directory, Page, TiffFile, tag};
use crate::base::Result;
use crate::formats::format::OpenRequest;

pub(crate) use metaseries::MetaPlane;
pub(crate) use ome::read_companion;

type Recognizes = fn(&DialectInput) -> bool;
type Select = fn(&DialectInput) -> Result<Vec<TiffSeries>, DialectError>;

/// The first that recognises a file reads it. Programs that save another's file again come first, since
/// they leave the older tags in it.
const DIALECTS: &[(&str, Recognizes, Select)] = &[
    ("OME", ome::recognizes, ome::select),
    ("NDTiff", ndtiff::recognizes, ndtiff::select),
    ("ImageJ", imagej::recognizes, imagej::select),
    ("LSM", lsm::recognizes, lsm::select),
    ("NDPI", ndpi::recognizes, ndpi::select),
    ("SVS", svs::recognizes, svs::select),
    ("QPTIFF", qptiff::recognizes, qptiff::select),
    ("SCN", scn::recognizes, scn::select),
    ("Philips", philips::recognizes, philips::select),
    ("Ventana", ventana::recognizes, ventana::select),
    ("ScanImage", scanimage::recognizes, scanimage::select),
    ("FluoView", fluoview::recognizes, fluoview::select),
    ("STK", stk::recognizes, stk::select),
    ("MetaSeries", metaseries::recognizes, metaseries::select),
    ("tifffile", shaped::recognizes, shaped::select),
];

/// Returns the requested series. A companion file's `description` replaces the file's own.
pub(super) fn select(
    file: &Arc<TiffFile>,
    pages: &[Page],
    description: Option<String>,
    request: OpenRequest,
) -> Result<Vec<TiffSeries>> {
    let first = Directory::read(file, pages[0].directory)?;
    let description = description.map_or_else(|| main_description(&first), Ok)?;
    let context = DialectInput::new(file, pages, first, description, request)?;
    let mut all = match DIALECTS.iter().find(|(_, recognizes, _)| recognizes(&context)) {
        None => plain::select(&context)?,
        Some((dialect, _, select)) => match select(&context) {
            Ok(series) => series,
            Err(DialectError::Fatal(error)) => return Err(error),
            Err(DialectError::Mismatch(reason)) => {
                let problem = format_args!("its {dialect} metadata can't be used, because {reason}");
                let notice = request.tolerate(file, problem, "it is read as plain pages")?;
                let mut series = plain::select(&context).map_err(|error| error.context(&notice))?;
                series.iter_mut().for_each(|series| series.acquisition.notices.insert(0, notice.clone()));
                series
            }
        },
    };
    let own = own_metadata::of_first_page(&context);
    for series in &mut all {
        series.acquisition.metadata.extend(own.iter().cloned());
        series.blanks = if request.reads_blanks { Blanks::All } else { series.blanks };
    }
    Ok(all)
}

/// Reads the description that decides a file's dialect.
fn main_description(directory: &Directory) -> Result<String> {
    let first = directory.text(tag::IMAGE_DESCRIPTION)?;
    let is_other =
        first.trim_start().starts_with('<') || imagej::is_description(&first) || first.starts_with("Aperio");
    if is_other { Ok(first) } else { shaped::description_of(directory) }
}

//! Converting images with all that belongs to them, and correcting them on the way or in place.
//!
//! An [`Original`] is opened, a [`Recipe`] makes a job of it, and a [`Conversion`] checks and runs any
//! number of those as one piece of work.

mod conversion;
mod original;
mod recipe;

use std::path::Path;

use crate::error::Result;
use crate::illumination::Illumination;
use crate::runtime::Monitor;
use crate::store::Location;
use crate::write::{Options, Summary};
pub(crate) use conversion::{Checked, Conversion, report_clipping};
pub use original::Original;
pub(crate) use recipe::{Purpose, Recipe};

/// Writes `original` as an OME-Zarr image with its labels and tables, corrected if there is an `illumination`.
pub fn convert(
    original: Original,
    destination: impl AsRef<Path>,
    illumination: Option<Illumination>,
    options: Options,
    monitor: &mut dyn Monitor,
) -> Result<Summary> {
    let recipe = Recipe { purpose: Purpose::Convert, illumination, options };
    convert_one(original, &Location::new(destination.as_ref())?, &recipe, monitor)
}

pub(crate) fn convert_one(
    original: Original,
    destination: &Location,
    recipe: &Recipe,
    monitor: &mut dyn Monitor,
) -> Result<Summary> {
    let (origin, open) = (&original.source.info().origin, |_| Ok((original.clone(), destination.clone())));
    Conversion { recipe, origin, whole: destination, count: 1, open: &open }.complete(monitor)
}

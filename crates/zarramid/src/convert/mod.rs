//! Converting images with all that belongs to them, and correcting them on the way or in place.
//!
//! An [`Original`] is opened, a [`Recipe`] makes a job of it, and a [`Conversion`] checks and runs any
//! number of those as one piece of work.

mod conversion;
mod original;
mod recipe;

use crate::error::Result;
use crate::runtime::Monitor;
use crate::store::Location;
use crate::write::Summary;
pub(crate) use conversion::{Checked, Conversion, report_clipping};
pub(crate) use original::Original;
pub(crate) use recipe::{Purpose, Recipe};

pub(crate) fn convert_one(
    original: Original,
    destination: &Location,
    recipe: &Recipe,
    monitor: &mut dyn Monitor,
) -> Result<Summary> {
    let (origin, open) = (&original.source.info().origin, |_| Ok((original.clone(), destination.clone())));
    Conversion { recipe, origin, whole: destination, count: 1, open: &open }.complete(monitor)
}

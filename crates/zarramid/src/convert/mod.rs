//! Converting images with all that belongs to them, and correcting them on the way or in place.
//!
//! An [`Original`] is opened, a [`Recipe`] makes a job of it, and a [`Conversion`] checks and runs any
//! number of those as one piece of work.

mod conversion;
mod original;
mod recipe;

use std::sync::Arc;

use crate::error::Result;
use crate::runtime::Monitor;
use crate::source::Source;
use crate::store::{Address, Location};
use crate::write::{Job, Options, Summary};
pub(crate) use conversion::{Checked, Conversion, report_clipping};
pub(crate) use original::Original;
pub(crate) use recipe::{Purpose, Recipe};

impl<'a> Job<'a> {
    /// As [`Job::image`] with these `labels`. An OME-Zarr image takes along all else that it holds, as its labels and tables.
    pub fn copy(
        source: Arc<dyn Source + 'a>,
        labels: Vec<(String, Arc<dyn Source + 'a>)>,
        destination: impl Into<Address>,
        options: Options,
    ) -> Result<Self> {
        let original = labels
            .into_iter()
            .fold(Original::whole(source), |all, (name, source)| all.with_labels(name, source));
        let recipe = Recipe { purpose: Purpose::Convert, illumination: None, options };
        recipe.job(original, &Location::to_write(destination)?, None)
    }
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

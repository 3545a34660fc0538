//! What a format finds at a path.

use std::sync::Arc;

use super::plate::PlateSource;
use super::series::Series;
use super::source::{SharedSource, Source};

/// The contents of a file or folder.
pub(crate) enum Dataset {
    /// The series that were asked for. There is at least one.
    Images(Vec<Series<'static>>),
    /// An array with no axes or coordinates, as a general-purpose file holds it.
    Array(SharedSource<'static>),
    /// The wells of a screening plate, with the positions of their fields.
    Plate(Box<PlateSource<'static>>),
}

impl Dataset {
    /// Images that consist of nothing but pixels and their description.
    pub fn images(sources: impl IntoIterator<Item = impl Source + 'static>) -> Self {
        Self::Images(sources.into_iter().map(|source| Series::whole(Arc::new(source))).collect())
    }

    /// Its series. A plate has none of its own.
    pub fn into_series(self) -> Vec<Series<'static>> {
        match self {
            Self::Images(all) => all,
            Self::Array(source) => vec![Series::of(source)],
            Self::Plate(_) => Vec::new(),
        }
    }
}

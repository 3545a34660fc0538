//! The result of opening a path.

use std::sync::Arc;

use super::plate::PlateSource;
use super::series::Series;
use super::source::{SharedSource, Source};

/// The contents of a file or folder.
pub(crate) enum Dataset {
    /// The requested series. There is at least one.
    Images(Vec<Series<'static>>),
    /// A plain array, without axes or coordinates.
    Array(SharedSource<'static>),
    /// The wells of a screening plate, with the positions of their fields.
    Plate(Box<PlateSource<'static>>),
}

impl Dataset {
    /// Makes one series of each source.
    pub fn images(sources: impl IntoIterator<Item = impl Source + 'static>) -> Self {
        Self::Images(sources.into_iter().map(|source| Series::whole(Arc::new(source))).collect())
    }

    /// Returns the series, or none for a plate.
    pub fn into_series(self) -> Vec<Series<'static>> {
        match self {
            Self::Images(series) => series,
            Self::Array(source) => vec![Series::new(source)],
            Self::Plate(_) => Vec::new(),
        }
    }
}

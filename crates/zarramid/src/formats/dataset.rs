//! The result of opening a path.

use std::fmt::Display;
use std::sync::Arc;

use super::choice::{SeriesChoice, choose};

use super::plate::PlateSource;
use super::series::Series;
use super::source::{SharedSource, Source, Transposed};
use crate::base::Result;

/// The contents of a file or folder.
pub(crate) enum Dataset {
    /// The requested series. There is at least one.
    Images(Vec<Series<'static>>),
    /// A plain array, without axes or coordinates.
    Array(SharedSource<'static>),
    /// The wells of a screening plate, with the positions of their fields.
    Plate(Box<PlateSource<'static>>),
}

/// Returns `all` if it is one series, and otherwise fails with the list to choose from.
pub(crate) fn only_series(origin: impl Display, all: Vec<Series<'static>>) -> Result<Vec<Series<'static>>> {
    choose(origin, SeriesChoice::Only, all, |series| series.source.info().into())
}

impl Dataset {
    /// Makes one series of each source.
    pub fn images(sources: impl IntoIterator<Item = impl Source + 'static>) -> Self {
        Self::Images(sources.into_iter().map(|source| Series::whole(Arc::new(source))).collect())
    }

    /// Like [`images`](Self::images), for sources that may have failed to open.
    pub fn try_images(sources: impl IntoIterator<Item = Result<Arc<dyn Source>>>) -> Result<Self> {
        sources.into_iter().map(|source| source.map(Series::whole)).collect::<Result<_>>().map(Self::Images)
    }

    /// Adds a notice to each series.
    pub fn with_notice(self, notice: String) -> Self {
        Self::images(self.into_series().into_iter().map(|Series { source, .. }| {
            let mut same = Transposed::described(source.clone(), source.info().description.clone());
            same.info.notices.push(notice.clone());
            same
        }))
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

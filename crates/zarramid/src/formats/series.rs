//! One image of a dataset.

use std::sync::Arc;

use super::source::{SharedSource, Source};
use super::tiles::Fields;
use crate::base::Result;
use crate::storage::Location;
use crate::zarr::{Attributes, NewTable, StoredImage, Subtree};

/// One image of a dataset: its pixels, and whatever goes along with them.
#[derive(Clone)]
pub(crate) struct Series<'a> {
    pub source: SharedSource<'a>,
    pub labels: Vec<(String, SharedSource<'a>)>,
    pub tables: Vec<(String, NewTable)>,
    /// If it is put together from fields now. A stored image has a table of them.
    pub fields: Option<Fields>,
    /// What is known of its pixels, if its source can't say that.
    pub record: Attributes,
    pub stored: Option<Arc<StoredImage>>,
    /// What the group that it is a series of holds besides its images.
    pub surroundings: Vec<Subtree>,
    /// Checks files that are opened only when they are read.
    pub check: Option<Arc<dyn Fn() -> Result<()> + Send + Sync>>,
}

impl<'a> Series<'a> {
    /// Any pixels, with all that belongs to them if they are those of an OME-Zarr image.
    pub fn whole(source: Arc<dyn Source + 'a>) -> Self {
        let info = source.info();
        Self { stored: info.stored.clone().filter(|_| !info.is_computed), ..Self::of(source) }
    }

    /// Any pixels, on their own.
    pub fn of(source: SharedSource<'a>) -> Self {
        Self {
            source,
            labels: Vec::new(),
            tables: Vec::new(),
            fields: None,
            record: Attributes::new(),
            stored: None,
            surroundings: Vec::new(),
            check: None,
        }
    }

    /// Adds a label image, in place of any of its own with that name.
    pub fn with_labels(mut self, name: impl Into<String>, source: impl Source + 'a) -> Self {
        self.labels.push((name.into(), Arc::new(source)));
        self
    }

    /// Where it is, if it is an OME-Zarr image.
    pub(crate) fn location(&self) -> Option<&Location> {
        self.stored.as_ref().map(|stored| &stored.node.location)
    }
}

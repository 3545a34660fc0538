//! One image of a dataset.

use std::sync::Arc;

use super::source::{MetadataFile, SharedSource, Source};
use super::tiles::Fields;
use crate::base::Result;
use crate::storage::Location;
use crate::zarr::{Attributes, NewTable, StoredImage, Subtree};

/// One image of a dataset, with its labels, tables and provenance.
#[derive(Clone)]
pub(crate) struct Series<'a> {
    pub source: SharedSource<'a>,
    pub labels: Vec<(String, SharedSource<'a>)>,
    pub tables: Vec<(String, NewTable)>,
    /// The fields, if the image is stitched as it is read. An OME-Zarr image has them in a table.
    pub fields: Option<Fields>,
    /// History attributes to store with the image, such as the measurement that it came from.
    pub record: Attributes,
    /// The OME-Zarr image that the pixels come from unchanged, if any.
    pub stored: Option<Arc<StoredImage>>,
    /// Everything but the images in the group that this series belongs to.
    pub sibling_nodes: Vec<Subtree>,
    /// The source's own metadata. A group of series takes it, to store it once for all.
    pub metadata: Vec<MetadataFile>,
    /// A check to run before writing, for files that aren't opened until they are read.
    pub check: Option<Arc<dyn Fn() -> Result<()> + Send + Sync>>,
}

impl<'a> Series<'a> {
    /// Like [`new`](Self::new), but links to the OME-Zarr image that `source` reads, if any.
    pub fn whole(source: Arc<dyn Source + 'a>) -> Self {
        let info = source.info();
        Self { stored: info.stored.clone().filter(|_| !info.is_computed), ..Self::new(source) }
    }

    pub fn new(source: SharedSource<'a>) -> Self {
        Self {
            metadata: source.info().metadata.clone(),
            source,
            labels: Vec::new(),
            tables: Vec::new(),
            fields: None,
            record: Attributes::new(),
            stored: None,
            sibling_nodes: Vec::new(),
            check: None,
        }
    }

    /// Adds a label image, which replaces any stored one with that name.
    pub fn with_labels(mut self, name: impl Into<String>, source: impl Source + 'a) -> Self {
        self.labels.push((name.into(), Arc::new(source)));
        self
    }

    /// Returns the path, if this is an OME-Zarr image.
    pub fn location(&self) -> Option<&Location> {
        self.stored.as_ref().map(|stored| &stored.node.location)
    }
}

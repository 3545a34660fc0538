//! One image of a dataset.

use std::sync::Arc;

use super::source::{MetadataFile, SharedSource, Source};
use super::tiles::{Fields, Fused};
use crate::base::Result;
use crate::storage::Location;
use crate::zarr::{Attributes, FIELD_TABLE, NewTable, StoredImage, Subtree, Well};

type OpenTiles = dyn Fn() -> Result<Vec<SharedSource<'static>>> + Send + Sync;

/// One image of a dataset, with its labels, tables and provenance.
#[derive(Clone)]
pub(crate) struct Series<'a> {
    pub source: SharedSource<'a>,
    pub labels: Vec<(String, SharedSource<'a>)>,
    pub tables: Vec<(String, NewTable)>,
    /// The fields, if the image is stitched as it is read. An OME-Zarr image has them in a table.
    pub fields: Option<Fields>,
    /// The source again, if it is fused from tiles. Their illumination is corrected one by one.
    pub fused: Option<Arc<Fused<'a>>>,
    /// Opens each tile as an image of its own, if the file stores this one as a mosaic.
    pub mosaic: Option<Arc<OpenTiles>>,
    /// The well that the file assigns the image to.
    pub well: Option<Well>,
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
            tables: Vec::from_iter(
                source.info().tiles.iter().map(|rois| (FIELD_TABLE.into(), NewTable::Rois(rois.to_vec()))),
            ),
            source,
            labels: Vec::new(),
            fused: None,
            mosaic: None,
            well: None,
            fields: None,
            record: Attributes::new(),
            stored: None,
            sibling_nodes: Vec::new(),
            check: None,
        }
    }

    pub fn of_fused(fused: Fused<'a>) -> Self {
        let fused = Arc::new(fused);
        Self { fused: Some(fused.clone()), ..Self::new(fused) }
    }

    /// Returns the tiles of a mosaic, or else the image itself.
    pub fn tiles(&self) -> Result<Vec<SharedSource<'a>>> {
        self.mosaic.as_ref().map_or_else(|| Ok(vec![self.source.clone()]), |open| open())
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

//! A handle to one image.

use std::path::Path;
use std::sync::Arc;

use super::array::Array;
use crate::base::{Error, Region, Result, permuted};
use crate::formats::{
    Dataset, FormatInfo, Reader, Series, SeriesChoice, Source, SourceInfo, Transposed, ZarrSource,
    open_images, stored_order,
};
use crate::kernels::Method;
use crate::storage::{Address, Location};
use crate::zarr::{
    Description, LABELS, LiveRecord, Node, RECORD, Roi, StoredImage, label_names, read_rois, roi_table_names,
};

/// An image in any of the [`formats`](crate::formats()). As a [`Source`] it is its level 0 with all its metadata.
#[derive(Clone)]
pub struct Image {
    location: Location,
    /// Absent unless it is OME-Zarr.
    group: Option<Node>,
    whole: Array,
    levels: Vec<Array>,
    format: &'static str,
    version: Option<String>,
    method: Option<Method>,
}

impl Image {
    /// Opens an image; `series` picks one of a file that holds several.
    ///
    /// An image that is not OME-Zarr is shown as it would be stored: with t first, then c, then its space axes.
    pub fn open(path: impl Into<Address>, series: Option<usize>) -> Result<Self> {
        Self::at(Location::new(path)?, series)
    }

    /// Opens each of the series at `path`.
    pub fn open_all(path: impl Into<Address>) -> Result<Vec<Self>> {
        let location = Location::new(path)?;
        Self::of_dataset(&location, open_images(&location, SeriesChoice::All)?)
    }

    fn at(location: Location, series: Option<usize>) -> Result<Self> {
        Ok(Self::of_dataset(&location, open_images(&location, series.into())?)?.remove(0))
    }

    pub(super) fn of_dataset(
        location: &Location,
        (format, dataset): (FormatInfo, Dataset),
    ) -> Result<Vec<Self>> {
        let Dataset::Images(all) = dataset else {
            return Err(Error::format(
                location,
                "this is a plain array, not an image. Open it as an array, or convert it",
            ));
        };
        let image = |series: Series<'static>| match series.stored {
            Some(image) => Self::of_zarr(Arc::unwrap_or_clone(image), format.name),
            None => Self::of_file(location.clone(), series.source, format.name),
        };
        Ok(all.into_iter().map(image).collect())
    }

    fn of_zarr(image: StoredImage, format: &'static str) -> Self {
        let whole = Array::of_zarr(
            ZarrSource::level(image.first().clone(), image.description.clone())
                .of_image(&image)
                .with_notices(image.gap()),
        );
        let is_mosaic = LiveRecord::of(&image).is_ok_and(|record| record.mosaic.is_some());
        // What is known of the pixels holds for each level.
        let mut shared = Description { name: None, ..image.description };
        shared.attrs.retain(|key, _| key == RECORD);
        let levels = image.levels.into_iter().map(|(dataset, array)| {
            let mut level = Array::of_zarr(ZarrSource::level(
                array,
                Description { axes: dataset.axes, ..shared.clone() },
            ));
            level.changes_unseen = is_mosaic && !image.node.location.capabilities().folder_times;
            level
        });
        Self {
            location: image.node.location.clone(),
            levels: levels.collect(),
            group: Some(image.node),
            whole,
            format,
            version: Some(image.version),
            method: image.downsampling.map(|downsampling| downsampling.method),
        }
    }

    fn of_file(location: Location, source: Arc<dyn Source>, format: &'static str) -> Self {
        let mut description = source.info().description.clone();
        let order = stored_order(&description.axis_names());
        description.axes = permuted(&description.axes, &order);
        let whole =
            Array::from(Arc::new(Transposed::new(source, order.into_iter().map(Some), description))
                as Arc<dyn Source>);
        Self {
            location,
            group: None,
            levels: vec![whole.clone()],
            whole,
            format,
            version: None,
            method: None,
        }
    }

    /// Its absolute path, or its URL.
    pub fn path(&self) -> &Path {
        self.location.path()
    }

    /// The same, with the options that reach it.
    pub fn address(&self) -> Address {
        Address::from(&self.location)
    }

    /// Its name, axes, channels and attributes.
    pub fn description(&self) -> &Description {
        &self.info().description
    }

    /// The [name](FormatInfo::name) of its format.
    pub fn format(&self) -> &str {
        self.format
    }

    /// The version of OME-NGFF that it states, if it is OME-Zarr.
    pub fn version(&self) -> Option<&str> {
        self.version.as_deref()
    }

    /// How each level follows from the one above, if they were made here.
    pub fn method(&self) -> Option<Method> {
        self.method
    }

    /// Its levels, finest first, each with its own coordinates.
    pub fn levels(&self) -> &[Array] {
        &self.levels
    }

    /// False once its metadata or shape has changed, so that opening it again would show more.
    pub fn is_latest(&self) -> bool {
        let parts = Vec::from_iter(self.levels.iter().map(Some).chain([None]));
        let is_latest = |part: &Option<&Array>| {
            Ok(part.map_or_else(|| self.group.as_ref().is_none_or(Node::is_latest), Array::is_latest))
        };
        self.location.each(&parts, is_latest).is_ok_and(|all| !all.contains(&false))
    }

    /// The names of its label images, as they are now.
    pub fn label_names(&self) -> Result<Vec<String>> {
        if self.version.is_some() { label_names(&self.location) } else { Ok(Vec::new()) }
    }

    /// Opens one of its label images.
    pub fn label(&self, name: &str) -> Result<Self> {
        Self::at(self.location.join(LABELS).descend(name)?, None)
    }

    /// The names of its ROI tables, as they are now.
    pub fn roi_table_names(&self) -> Result<Vec<String>> {
        if self.version.is_some() { roi_table_names(&self.location) } else { Ok(Vec::new()) }
    }

    /// The rows of one of its ROI tables, in the pixels of level 0.
    pub fn rois(&self, table: &str) -> Result<Vec<Roi>> {
        read_rois(&self.location, table, &self.description().axes, &self.info().shape)
    }
}

impl Source for Image {
    fn info(&self) -> &SourceInfo {
        self.whole.info()
    }

    fn is_current(&self) -> bool {
        self.whole.is_current()
    }

    fn occupied(&self) -> Option<Vec<Region>> {
        self.whole.occupied()
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        self.whole.reader()
    }
}

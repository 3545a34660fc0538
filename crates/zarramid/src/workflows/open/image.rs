//! A handle to one image.

use std::path::Path;
use std::sync::Arc;

use super::array::Array;
use crate::base::{Error, Region, Result, permuted};
use crate::formats::{
    AsStep, Dataset, FormatInfo, Reader, Series, SeriesChoice, Source, SourceInfo, SourceOptions, Transposed,
    ZarrSource, open_images, stored_order,
};
use crate::kernels::Method;
use crate::storage::{Address, Location};
use crate::zarr::{
    Description, LABELS, LiveRecord, Node, RECORD, Roi, StoredImage, TABLES, Table, TableInfo, label_names,
    read_rois, read_table, roi_table_names, table_names,
};

/// An image in any of the [`formats`](crate::formats()).
///
/// As a [`Source`], it gives the pixels of level 0 and the image's metadata.
#[derive(Clone)]
pub struct Image {
    location: Location,
    /// `None` for formats other than OME-Zarr.
    group: Option<Node>,
    /// Level 0, described with the metadata of the whole image.
    base: Array,
    levels: Vec<Array>,
    format: &'static str,
    version: Option<String>,
    method: Option<Method>,
}

impl Image {
    /// Opens an image. `options` may be just its number, in a file that holds several.
    ///
    /// The axes of other formats are put in OME-Zarr's order: t, then c, then the space axes.
    pub fn open(path: impl Into<Address>, options: impl Into<SourceOptions>) -> Result<Self> {
        Self::open_location(Location::new(path)?, options.into())
    }

    /// Opens every series at `path`.
    pub fn open_all(path: impl Into<Address>) -> Result<Vec<Self>> {
        let location = Location::new(path)?;
        Self::from_dataset(&location, open_images(&location, SeriesChoice::All, false)?)
    }

    fn open_location(location: Location, SourceOptions { series, lenient }: SourceOptions) -> Result<Self> {
        Ok(Self::from_dataset(&location, open_images(&location, series.into(), lenient)?)?.remove(0))
    }

    pub(super) fn from_dataset(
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
            Some(image) => Self::from_zarr(Arc::unwrap_or_clone(image), format.name),
            None => Self::from_file(location.clone(), series.source, format.name),
        };
        Ok(all.into_iter().map(image).collect())
    }

    fn from_zarr(image: StoredImage, format: &'static str) -> Self {
        let base = Array::from_zarr(
            ZarrSource::level(image.first().clone(), image.description.clone())
                .of_image(&image)
                .with_notices(image.missing_levels_notice()),
        );
        let is_mosaic = LiveRecord::of(&image).is_ok_and(|record| record.mosaic.is_some());
        // The processing history applies to every level.
        let mut shared = Description { name: None, ..image.description };
        shared.attrs.retain(|key, _| key == RECORD);
        let levels = image.levels.into_iter().map(|(dataset, array)| {
            let mut level = Array::from_zarr(ZarrSource::level(
                array,
                Description { axes: dataset.axes, ..shared.clone() },
            ));
            level.has_untracked_changes = is_mosaic && !image.node.location.capabilities().folder_times;
            level
        });
        Self {
            location: image.node.location.clone(),
            levels: levels.collect(),
            group: Some(image.node),
            base,
            format,
            version: Some(image.version),
            method: image.downsampling.map(|downsampling| downsampling.method),
        }
    }

    pub(crate) fn from_file(location: Location, source: Arc<dyn Source>, format: &'static str) -> Self {
        let mut description = source.info().description.clone();
        let order = stored_order(&description.axis_names());
        description.axes = permuted(&description.axes, &order);
        let transposed: Arc<dyn Source> =
            Arc::new(Transposed::new(source, order.into_iter().map(Some), description));
        let base = Array::from(transposed);
        Self { location, group: None, levels: vec![base.clone()], base, format, version: None, method: None }
    }

    /// Returns the absolute path or the URL.
    pub fn path(&self) -> &Path {
        self.location.path()
    }

    /// Returns the path together with its storage options.
    pub fn address(&self) -> Address {
        Address::from(&self.location)
    }

    /// Returns the name, axes, channels and attributes.
    pub fn description(&self) -> &Description {
        &self.info().description
    }

    /// Returns the [name](FormatInfo::name) of the image's format.
    pub fn format(&self) -> &str {
        self.format
    }

    /// Returns the OME-NGFF version, or `None` for other formats.
    pub fn version(&self) -> Option<&str> {
        self.version.as_deref()
    }

    /// Returns the downsampling method, if zarramid made the levels.
    pub fn method(&self) -> Option<Method> {
        self.method
    }

    /// Returns the levels, finest first, each with its own coordinates.
    pub fn levels(&self) -> &[Array] {
        &self.levels
    }

    /// Returns `false` if the metadata or shape has changed since the image was opened.
    pub fn is_latest(&self) -> bool {
        let parts = Vec::from_iter(self.levels.iter().map(Some).chain([None]));
        let is_latest = |part: &Option<&Array>| {
            Ok(part.map_or_else(|| self.group.as_ref().is_none_or(Node::is_latest), Array::is_latest))
        };
        self.location.each(&parts, is_latest).is_ok_and(|all| !all.contains(&false))
    }

    /// Reads the current names of the label images.
    pub fn label_names(&self) -> Result<Vec<String>> {
        if self.version.is_some() { label_names(&self.location) } else { Ok(Vec::new()) }
    }

    /// Opens the label image `name`.
    pub fn label(&self, name: &str) -> Result<Self> {
        Self::open_location(self.location.join(LABELS).descend(name)?, SourceOptions::default())
    }

    /// Reads the current names of all tables.
    pub fn table_names(&self) -> Result<Vec<String>> {
        if self.version.is_some() { table_names(&self.location) } else { Ok(Vec::new()) }
    }

    /// Reads what each table says about itself.
    pub fn tables(&self) -> Result<Vec<TableInfo>> {
        self.location
            .each(&self.table_names()?, |name| TableInfo::read(&self.location.join(TABLES).join(name)))
    }

    /// Reads the table `name`, from any of ngio's back ends.
    pub fn table(&self, name: &str) -> Result<Table> {
        let table = self.location.join(TABLES).descend(name)?;
        if table.exists()? { read_table(&table) } else { Err(Error::not_found(table)) }
    }

    /// Reads the current names of the ROI tables.
    pub fn roi_table_names(&self) -> Result<Vec<String>> {
        if self.version.is_some() { roi_table_names(&self.location) } else { Ok(Vec::new()) }
    }

    /// Reads the rows of an ROI table, in pixels of level 0.
    pub fn rois(&self, table: &str) -> Result<Vec<Roi>> {
        read_rois(&self.location, table, &self.description().axes, &self.info().shape)
    }
}

impl Source for Image {
    fn info(&self) -> &SourceInfo {
        self.base.info()
    }

    fn is_current(&self) -> bool {
        self.base.is_current()
    }

    fn occupied(&self) -> Option<Vec<Region>> {
        self.base.occupied()
    }

    fn step(&self) -> Option<AsStep<'_>> {
        self.base.step()
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        self.base.reader()
    }
}

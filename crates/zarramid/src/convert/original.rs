//! What is converted.

use std::{path::Path, sync::Arc};

use crate::error::Result;
use crate::illumination::Fields;
use crate::ngff::{LABELS, StoredImage, TABLES, label_names};
use crate::source::{Found, Source, ZarrSource, find};
use crate::store::Location;
use crate::table::{FIELD_TABLE, NewRoi, NewTable, WELL_ROW, WELL_TABLE, read_places, table_names};
use crate::write::{Input, history_in, stored_image};
use crate::zarr::Attributes;

/// An image to convert: its pixels, and whatever goes along with them.
#[derive(Clone)]
pub(crate) struct Original<'a> {
    pub(crate) source: Input<'a>,
    pub(super) labels: Vec<(String, Input<'a>)>,
    pub(crate) tables: Vec<(String, NewTable)>,
    /// If it is put together from fields now. A stored image has a table of them.
    pub(super) fields: Option<Fields>,
    pub(super) stored: Option<Arc<StoredImage>>,
    /// Checks files that are opened only when they are read.
    pub(super) check: Option<Arc<dyn Fn() -> Result<()> + Send + Sync>>,
}

impl<'a> Original<'a> {
    /// Opens what `open_source` does, but keeps an OME-Zarr image's labels and tables.
    pub fn open(path: impl AsRef<Path>, series: Option<usize>) -> Result<Self> {
        find(&Location::new(path.as_ref())?, series).map(Self::found)
    }

    pub fn found(found: Found) -> Self {
        let stored = if let Found::Image(image) = &found { Some(Arc::from(image.clone())) } else { None };
        Self { stored, ..Self::of(found.into_source()) }
    }

    /// Any pixels, on their own.
    pub fn of(source: Arc<dyn Source + 'a>) -> Self {
        Self { source, labels: Vec::new(), tables: Vec::new(), fields: None, stored: None, check: None }
    }

    /// Adds a label image, in place of any of its own with that name.
    pub fn with_labels(mut self, name: impl Into<String>, source: impl Source + 'a) -> Self {
        self.labels.push((name.into(), Arc::new(source)));
        self
    }

    pub(crate) fn of_fields(
        source: Input<'a>,
        fields: Fields,
        check: impl Fn() -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { fields: Some(fields), check: Some(Arc::new(check)), ..Self::of(source) }
    }

    /// Gives it tables in which it is one field, but for those that it or a `kept` image has with more rows.
    pub(crate) fn with_plain_tables(mut self, kept: Option<&Location>) -> Self {
        let images = Vec::from_iter(self.location().into_iter().chain(kept).cloned());
        let is_plain = |image: &Location, table| {
            !image.join(TABLES).join(table).exists().unwrap_or(true)
                || read_places(image, table, &[]).is_ok_and(|rows| rows.len() <= 1)
        };
        for (table, row) in [(FIELD_TABLE, "FOV_1"), (WELL_TABLE, WELL_ROW)] {
            if images.iter().all(|image| is_plain(image, table)) {
                self.tables.push((table.into(), NewTable::Rois(vec![NewRoi::whole(row)])));
            }
        }
        self
    }

    /// Where it is, if it is an OME-Zarr image.
    pub(crate) fn location(&self) -> Option<&Location> {
        self.stored.as_ref().map(|stored| &stored.node.location)
    }

    /// What is known of its pixels.
    pub(super) fn history(&self) -> Attributes {
        self.fields
            .as_ref()
            .map_or_else(|| history_in(&self.source.info().description.attrs), Fields::history)
    }

    /// Takes along the labels and the tables that `stored` has.
    pub(super) fn carry_children(&mut self, stored: &StoredImage) -> Result<()> {
        let image = &stored.node.location;
        for name in label_names(image)? {
            let location = image.join(LABELS).descend(&name)?;
            if self.labels.iter().any(|(given, _)| *given == name) || !location.exists()? {
                continue;
            }
            let label = stored_image(&location)?;
            let label = ZarrSource::whole(&label).carried();
            self.labels.push((name, Arc::new(label)));
        }
        let names = table_names(image)?;
        self.tables.retain(|(own, _)| !names.contains(own));
        self.tables.extend(
            names.into_iter().map(|name| (name.clone(), NewTable::Copy(image.join(TABLES).join(&name)))),
        );
        Ok(())
    }
}

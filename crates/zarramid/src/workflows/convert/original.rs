//! What is converted.

use std::sync::Arc;

use crate::base::{Error, Region, Result};
use crate::formats::{Fields, Found, SharedSource, Source, ZarrSource, find, stored_image};
use crate::pyramid::history_in;
use crate::storage::{Address, Location};
use crate::zarr::{
    Attributes, DatasetEntry, FIELD_TABLE, LABELS, MEASUREMENT, NewRoi, NewTable, Rescaling, StoredImage,
    Subtree, TABLES, WELL_ROW, WELL_TABLE, all_label_names, read_rois, table_names,
};

/// An image to convert: its pixels, and whatever goes along with them.
#[derive(Clone)]
pub(crate) struct Original<'a> {
    pub(crate) source: SharedSource<'a>,
    pub(super) labels: Vec<(String, SharedSource<'a>)>,
    pub(crate) tables: Vec<(String, NewTable)>,
    /// If it is put together from fields now. A stored image has a table of them.
    pub(super) fields: Option<Fields>,
    /// What is known of its pixels, if its source can't say that.
    pub(super) record: Attributes,
    pub(super) stored: Option<Arc<StoredImage>>,
    /// What the group that it is a series of holds besides its images.
    pub(crate) surroundings: Vec<Subtree>,
    /// Checks files that are opened only when they are read.
    pub(super) check: Option<Arc<dyn Fn() -> Result<()> + Send + Sync>>,
}

impl<'a> Original<'a> {
    /// Opens what `open_source` does, but keeps an OME-Zarr image's labels and tables.
    pub fn open(path: impl Into<Address>, series: Option<usize>) -> Result<Self> {
        find(&Location::new(path)?, series).map(Self::found)
    }

    pub fn found(found: Found) -> Self {
        Self::whole(found.into_source())
    }

    /// Any pixels, with all that belongs to them if they are those of an OME-Zarr image.
    pub fn whole(source: Arc<dyn Source + 'a>) -> Self {
        let info = source.info();
        Self { stored: info.stored.clone().filter(|_| !info.is_computed), ..Self::of(source) }
    }

    /// Any pixels, on their own.
    pub fn of(source: Arc<dyn Source + 'a>) -> Self {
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

    pub(crate) fn of_fields(
        source: SharedSource<'a>,
        fields: Fields,
        measurement: &str,
        check: impl Fn() -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let mut record = fields.history();
        record.insert(MEASUREMENT.into(), measurement.into());
        Self { fields: Some(fields), record, check: Some(Arc::new(check)), ..Self::of(source) }
    }

    /// Gives it tables in which it is one field, but for those that it has, or that say more in a `kept` image.
    pub(crate) fn with_plain_tables(mut self, kept: Option<&Location>) -> Self {
        let has = |image: &Location, table| image.join(TABLES).join(table).exists().unwrap_or(true);
        let is_plain = |image: &Location, table| -> Result<bool> {
            let old = stored_image(image)?;
            let (shape, axes) = (&old.first().shape, &old.description.axes);
            Ok(
                matches!(&*read_rois(image, table, axes, shape)?, [only] if only.region == Region::whole(shape)),
            )
        };
        for (table, row) in [(FIELD_TABLE, "FOV_1"), (WELL_TABLE, WELL_ROW)] {
            let says_more = |image| has(image, table) && !is_plain(image, table).unwrap_or(false);
            if !self.location().is_some_and(|own| has(own, table)) && !kept.is_some_and(says_more) {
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
        if self.record.is_empty() {
            history_in(&self.source.info().description.attrs)
        } else {
            self.record.clone()
        }
    }

    /// Takes along the labels and the tables that `stored` has.
    pub(super) fn carry_children(&mut self, stored: &StoredImage) -> Result<()> {
        let image = &stored.node.location;
        let given = Vec::from_iter(self.labels.iter().map(|(name, _)| name.clone()));
        for name in all_label_names(image)? {
            let location = image.join(LABELS).descend(&name)?;
            // Others may keep label images in groups of their own.
            let name = name.replace('/', "_");
            if given.contains(&name) {
                continue;
            }
            if !location.exists()? {
                // Other tools leave a name on the list when its labels are removed.
                if stored.first().manifest.is_none() {
                    continue;
                }
                let problem = "it is on its image's list of labels, and is missing. Restore it; or, if it was \
                               removed on purpose, take it off that list, which is an attribute of the folder above";
                return Err(Error::format(location, problem));
            }
            let label = stored_image(&location)?;
            let label = ZarrSource::whole(&label).carried(lies_apart(&label, stored));
            self.labels.push((name, Arc::new(label)));
        }
        let names = table_names(image)?;
        self.tables.retain(|(own, _)| !names.contains(own));
        self.tables.extend(names.into_iter().map(|name| {
            (name.clone(), NewTable::Copy(image.join(TABLES).join(&name), Rescaling::default()))
        }));
        Ok(())
    }
}

/// Whether a label image has other coordinates than each level of its image, by more than rounding explains.
fn lies_apart(label: &StoredImage, image: &StoredImage) -> bool {
    let fits = |level: &DatasetEntry| {
        let pairs = label
            .description
            .axes
            .iter()
            .filter_map(|own| Some((own, level.axes.iter().find(|it| it.name == own.name)?)));
        pairs.filter(|(own, _)| own.name.is_space()).all(|(own, other)| {
            (own.scale / other.scale - 1.0).abs() < 0.05
                && (own.translation - other.translation).abs() < other.scale.abs()
        })
    };
    !image.levels.iter().any(|(level, _)| fits(level))
}

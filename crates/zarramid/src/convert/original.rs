//! What is converted.

use std::sync::Arc;

use serde_json::Value;

use crate::error::Result;
use crate::grid::Region;
use crate::illumination::Fields;
use crate::ngff::{Axis, Dataset, LABELS, StoredImage, TABLES, label_names, record::MEASUREMENT};
use crate::source::{Found, Source, ZarrSource, find, stored_image};
use crate::store::{Address, Location};
use crate::table::{FIELD_TABLE, NewRoi, NewTable, WELL_ROW, WELL_TABLE, read_rois, table_names};
use crate::write::{Input, history_in};
use crate::zarr::{Attributes, unlisted};

/// An image to convert: its pixels, and whatever goes along with them.
#[derive(Clone)]
pub(crate) struct Original<'a> {
    pub(crate) source: Input<'a>,
    pub(super) labels: Vec<(String, Input<'a>)>,
    pub(crate) tables: Vec<(String, NewTable)>,
    /// If it is put together from fields now. A stored image has a table of them.
    pub(super) fields: Option<Fields>,
    /// What is known of its pixels, if its source can't say that.
    pub(super) record: Attributes,
    pub(super) stored: Option<Arc<StoredImage>>,
    /// Checks files that are opened only when they are read.
    pub(super) check: Option<Arc<dyn Fn() -> Result<()> + Send + Sync>>,
}

impl<'a> Original<'a> {
    /// Opens what `open_source` does, but keeps an OME-Zarr image's labels and tables.
    pub fn open(path: impl Into<Address>, series: Option<usize>) -> Result<Self> {
        find(&Location::new(path)?, series).map(Self::found)
    }

    pub fn found(found: Found) -> Self {
        let stored: Option<Arc<_>> =
            if let Found::Image(image) = &found { Some(image.clone().into()) } else { None };
        let source = match &stored {
            Some(image) => Arc::new(ZarrSource::whole(image).with_notices(left_out(image))),
            None => found.into_source(),
        };
        Self { stored, ..Self::of(source) }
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
            check: None,
        }
    }

    /// Adds a label image, in place of any of its own with that name.
    pub fn with_labels(mut self, name: impl Into<String>, source: impl Source + 'a) -> Self {
        self.labels.push((name.into(), Arc::new(source)));
        self
    }

    pub(crate) fn of_fields(
        source: Input<'a>,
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
        for name in label_names(image)? {
            let location = image.join(LABELS).descend(&name)?;
            // Others may keep label images in groups of their own.
            let name = name.replace('/', "_");
            if given.contains(&name) || !location.exists()? {
                continue;
            }
            let label = stored_image(&location)?;
            let label = ZarrSource::whole(&label).carried(lies_apart(&label, stored));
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

/// Whether a label image has other coordinates than each level of its image, by more than rounding explains.
fn lies_apart(label: &StoredImage, image: &StoredImage) -> bool {
    let fits = |level: &Dataset| {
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

/// What to tell users if an image holds more than its first pyramid, its listed labels and its tables.
fn left_out(image: &StoredImage) -> Option<String> {
    let (location, labels) = (&image.node.location, label_names(&image.node.location).ok()?);
    let is_level =
        |name: &str| image.levels.iter().any(|(level, _)| level.path.split('/').any(|part| part == name));
    let mut names = unlisted(location, |name| is_level(name) || [LABELS, TABLES].contains(&name)).ok()?;
    let is_label = |name: &str| labels.iter().any(|label| label.split('/').next() == Some(name));
    names.extend(
        unlisted(&location.join(LABELS), is_label).ok()?.iter().map(|name| format!("{LABELS}/{name}")),
    );
    names.extend((image.entries().len() > 1).then(|| "its further multiscales".into()));
    let is_plain = |(listed, axis): (&Value, &Axis)| {
        listed.get("orientation").is_none()
            && listed["type"].as_str().is_none_or(|kind| kind == axis.name.kind())
    };
    let are_plain = image.listed_axes().iter().flatten().zip(&image.description.axes).all(is_plain);
    names.extend((!are_plain).then(|| "its axes' own types and orientations".into()));
    (!names.is_empty())
        .then(|| format!("{location}: only its levels, listed labels and tables are read, not {names:?}"))
}

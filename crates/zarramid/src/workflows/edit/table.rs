//! Stores a table with an image.

use super::change::{EditTarget, ImageChange};
use crate::base::{Error, ErrorKind, Result, refuse};
use crate::formats::{Source, check_current, open_stored_image};
use crate::storage::Address;
use crate::zarr::{
    LABELS, Node, StoredImage, TABLES, Table, Tables, all_label_names, check_child_name, join_path,
    new_table, table_names,
};

/// Stores `table` with the OME-Zarr image at `image`, completely or not at all, in ngio's Parquet form.
///
/// With `labels`, its column `label` has the ids of that label image. If it has the columns `x_micrometer`,
/// `y_micrometer`, `len_x_micrometer` and `len_y_micrometer`, it becomes an ROI table.
pub fn write_table(
    table: &Table,
    image: impl Into<Address>,
    name: &str,
    labels: Option<&str>,
    overwrite: bool,
) -> Result<()> {
    TableDestination::new(image, name, labels, overwrite)?.write(table, &[])
}

/// The place of a new table, which was free when it was checked.
pub(crate) struct TableDestination<'a> {
    target: EditTarget,
    name: &'a str,
    labels: Option<&'a str>,
    overwrite: bool,
}

impl<'a> TableDestination<'a> {
    pub fn new(
        image: impl Into<Address>,
        name: &'a str,
        labels: Option<&'a str>,
        overwrite: bool,
    ) -> Result<Self> {
        check_child_name(name, "a table")?;
        let target = EditTarget::open(image)?;
        if target.plate.is_some() || target.images.len() > 1 {
            refuse!(target.location, "it holds several images, and a table belongs to one. Give that image");
        }
        let own = Self { target, name, labels, overwrite };
        own.other_tables(&open_stored_image(&own.target.images[0])?).map(|_| own)
    }

    /// Returns the tables that stay. Fails if the new one can't join them.
    fn other_tables(&self, stored: &StoredImage) -> Result<Vec<String>> {
        let (image, name) = (&stored.node.location, self.name);
        stored.writable_version()?;
        if let Some(labels) = self.labels {
            let all = all_label_names(image)?;
            if !all.iter().any(|own| own == labels) {
                refuse!(image, "it has no labels {labels:?}, only {all:?}. Name one of those");
            }
        }
        let mut others = table_names(image)?;
        others.retain(|own| !(self.overwrite && own == name));
        // Names that differ only in case would share a folder on macOS and Windows.
        if let Some(own) = others.iter().find(|own| own.to_lowercase() == name.to_lowercase()) {
            let problem =
                format!("it has a table {own:?} already. Choose another name, or replace it with overwrite");
            return Err(Error::new(ErrorKind::Exists, problem).at(image));
        }
        Ok(others)
    }

    /// Stores `table`, unless one of the sources that it was `measured` from has been replaced since.
    pub fn write(&self, table: &Table, measured: &[&dyn Source]) -> Result<()> {
        let image = open_stored_image(&self.target.images[0])?;
        let new = [(
            self.name.to_owned(),
            new_table(table, self.labels, (&image.description.axes, &image.first().shape))?,
        )];
        let plan = |stored: &StoredImage| {
            let (location, others) = (&stored.node.location, self.other_tables(stored)?);
            measured.iter().try_for_each(|source| check_current(*source))?;
            let attributes =
                Node::read(&location.join(TABLES))?.map(|group| group.attributes).unwrap_or_default();
            let geometry = (&stored.description.axes[..], &stored.first().shape[..]);
            Ok(Some(ImageChange {
                tables: Some(Tables::plan(&new, geometry, (attributes, &others), stored.writable_version()?)),
                removed: vec![join_path(TABLES, self.name)],
                locked: self.labels.iter().map(|_| LABELS.into()).collect(),
                ..ImageChange::default()
            }))
        };
        self.target.change_each(plan, &mut ()).map(drop)
    }
}

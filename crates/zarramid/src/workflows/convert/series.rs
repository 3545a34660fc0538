//! The labels, tables and history that go along with a series when it is converted.

use std::sync::Arc;

use crate::base::{Error, Region, Result};
use crate::formats::{Series, Source, ZarrSource, stored_image};
use crate::pyramid::history_in;
use crate::storage::Location;
use crate::zarr::{
    Attributes, DatasetEntry, FIELD_TABLE, LABELS, NewRoi, NewTable, Rescaling, StoredImage, TABLES,
    WELL_ROW, WELL_TABLE, all_label_names, read_rois, table_names,
};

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

impl Series<'_> {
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
                               removed on mode, take it off that list, which is an attribute of the folder above";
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

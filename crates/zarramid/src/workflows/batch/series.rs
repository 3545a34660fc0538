//! The labels, tables and processing history that are converted along with a series.

use std::sync::Arc;

use crate::base::{Error, Region, Result, if_usable};
use crate::formats::{Series, Source, ZarrSource, open_stored_image};
use crate::pyramid::history_in;
use crate::storage::Location;
use crate::zarr::{
    Attributes, DatasetEntry, ExistingNode, FIELD_TABLE, LABELS, NewRoi, NewTable, Rescaling, StoredImage,
    TABLES, WELL_ROW, WELL_TABLE, all_label_names, read_rois, table_names,
};

/// Returns whether the coordinates of `label` match no level of `image`, allowing for rounding.
fn is_misaligned(label: &StoredImage, image: &StoredImage) -> bool {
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
    /// Adds field and well tables with one ROI that covers the whole image.
    ///
    /// A table is skipped if the series has its own, or if the `kept` destination has a more detailed one.
    pub(crate) fn with_default_tables(mut self, kept: Option<&Location>) -> Result<Self> {
        let has = |image: &Location, table| image.join(TABLES).join(table).exists();
        let is_default = |image: &Location, table| -> Result<bool> {
            let old = open_stored_image(image)?;
            let (shape, axes) = (&old.first().shape, &old.description.axes);
            let rois = read_rois(image, table, axes, shape)?;
            Ok(matches!(&*rois, [only] if only.region == Region::whole(shape)))
        };
        for (table, row) in [(FIELD_TABLE, "FOV_1"), (WELL_TABLE, WELL_ROW)] {
            let has_detailed = |image| -> Result<bool> {
                // The tables of an unfinished image are its write's own, and are written again.
                let is_finished = || Ok(!matches!(ExistingNode::of(image)?, ExistingNode::Unfinished(_)));
                Ok(has(image, table)? && if_usable(is_default(image, table))? != Some(true) && is_finished()?)
            };
            let is_given = self.tables.iter().any(|(name, _)| name == table);
            if !is_given
                && !self.location().map_or(Ok(false), |own| has(own, table))?
                && !kept.map_or(Ok(false), has_detailed)?
            {
                self.tables.push((table.into(), NewTable::Rois(vec![NewRoi::whole(row)])));
            }
        }
        Ok(self)
    }

    /// Returns the record of how the pixels were processed.
    pub(crate) fn history(&self) -> Attributes {
        if self.record.is_empty() {
            history_in(&self.source.info().description.attrs)
        } else {
            self.record.clone()
        }
    }

    /// Adds the labels and tables of `stored`, so that they are copied.
    pub(super) fn add_stored_children(&mut self, stored: &StoredImage) -> Result<()> {
        let image = &stored.node.location;
        let given = Vec::from_iter(self.labels.iter().map(|(name, _)| name.clone()));
        for name in all_label_names(image)? {
            let location = image.join(LABELS).descend(&name)?;
            // Other tools may nest label images in subgroups.
            let name = name.replace('/', "_");
            if given.contains(&name) {
                continue;
            }
            if !location.exists()? {
                // Other tools leave a name on the list when its labels are removed.
                if stored.first().manifest.is_none() {
                    continue;
                }
                let problem = "this label image is missing, but its image still lists it. Restore it. If it \
                               was removed on purpose, take it off that list, in the attributes of the \
                               labels folder";
                return Err(Error::format(location, problem));
            }
            let label = open_stored_image(&location)?;
            let label = ZarrSource::whole(&label).into_copied_label(is_misaligned(&label, stored));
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

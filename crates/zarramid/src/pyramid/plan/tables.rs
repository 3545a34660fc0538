//! Plans the tables of an image that is copied or replaced, or whose coordinates change.

use super::destination::documents_of;
use super::parent::Parent;
use super::planned::Planned;
use crate::base::{Result, refuse};
use crate::storage::Location;
use crate::zarr::{
    Attributes, Axis, NewTable, Node, Rescaling, StoredImage, TABLES, Tables, describes_labels, join_path,
    read_roi_ranges, roi_table_names, table_names,
};

pub(super) const DROP: &str = "children=\"drop\" (--children drop)";

/// Returns the ROI tables of `image` that must be rescaled to cover the same pixels under `axes`.
pub(crate) fn rescaled_tables(image: &StoredImage, axes: &[Axis]) -> Result<Vec<(String, NewTable)>> {
    let (location, rescaling) = (&image.node.location, Rescaling::between(&image.description.axes, axes));
    let names = if rescaling.is_empty() { Vec::new() } else { roi_table_names(location)? };
    let table = |name: String| {
        let remedy = "The table's regions can't be converted to the new pixel size. Keep the old pixel \
                      size, or move the table elsewhere";
        read_roi_ranges(location, &name, &image.description.axes).map_err(|error| error.with_note(remedy))?;
        Ok((name.clone(), NewTable::Copy(location.join(TABLES).join(&name), rescaling.clone())))
    };
    names.into_iter().map(table).collect()
}

fn tables_attributes(image: &Location) -> Result<Attributes> {
    Ok(Node::read_unless_emptied(&image.join(TABLES))?.map(|group| group.attributes).unwrap_or_default())
}

/// Plans the `new` tables, which may be copies from `source`, next to the tables of the image at `kept`.
///
/// Returns the names of the tables that stay unchanged.
pub(super) fn plan_tables(
    mut new: Vec<(String, NewTable)>,
    source: Option<&StoredImage>,
    (kept, old): (Option<&Location>, Option<&StoredImage>),
    parent: &Parent,
    planned: &mut Planned,
) -> Result<Vec<String>> {
    let axes = &parent.levels[0].0;
    let mut attributes = kept.map(tables_attributes).transpose()?.unwrap_or_default();
    if let Some(source) = source.filter(|_| new.iter().any(|(_, table)| matches!(table, NewTable::Copy(..))))
    {
        attributes.extend(tables_attributes(&source.node.location)?);
        for (name, table) in rescaled_tables(source, axes)? {
            let copies =
                new.iter_mut().filter(|(own, old)| *own == name && matches!(old, NewTable::Copy(..)));
            copies.for_each(|own| own.1 = table.clone());
        }
    }
    let mut staying = kept.map(table_names).transpose()?.unwrap_or_default();
    let is_new = |name: &String, new: &[(String, NewTable)]| new.iter().any(|(own, _)| own == name);
    if let Some(old) = old.filter(|_| staying.iter().any(|name| !is_new(name, &new))) {
        let changed =
            Vec::from_iter(rescaled_tables(old, axes)?.into_iter().filter(|(name, _)| !is_new(name, &new)));
        new.extend(changed);
    }
    staying.retain(|name| !is_new(name, &new));
    if !new.is_empty() {
        let tables = Tables::plan(&new, (axes, parent.shape()), (attributes, &staying), parent.version);
        tables.check()?;
        planned.plan.tables = Some(tables);
        let replaced =
            documents_of(TABLES).into_iter().chain(new.iter().map(|(name, _)| join_path(TABLES, name)));
        planned.plan.intent.retire.extend(replaced.filter(|_| kept.is_some()));
    }
    Ok(staying)
}

/// Returns the tables among `names` that describe the ids of the label image `labels`.
pub(super) fn tables_describing(image: &Location, names: &[String], labels: &str) -> Result<Vec<String>> {
    let look =
        |name: &String| Ok(describes_labels(&image.join(TABLES).join(name), labels)?.then(|| name.clone()));
    Ok(image.each(names, look)?.into_iter().flatten().collect())
}

/// Fails if any `tables` describe the ids of the label image `labels`, which are about to be replaced.
pub(super) fn check_no_describing_tables(image: &Location, labels: &str, tables: &[String]) -> Result<()> {
    if !tables.is_empty() {
        refuse!(
            image,
            "its tables {tables:?} describe the ids of the labels {labels:?}, and would be wrong for new \
             ones. Set {DROP} to remove them, or give the new labels another name"
        );
    }
    Ok(())
}

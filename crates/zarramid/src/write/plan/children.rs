//! Planning for the labels and tables of an image that is replaced, or whose coordinates change.

use super::destination::documents_of;
use super::labels::Parent;
use super::rebuild::follow_labels;
use super::{Planned, within};
use crate::error::{Result, refuse};
use crate::ngff::{Axis, AxisName, LABELS, StoredImage, TABLES, Version, all_label_names};
use crate::store::Location;
use crate::table::{
    NewTable, Rescaling, Tables, describes_labels, read_places, roi_table_names, table_names,
};
use crate::zarr::{Attributes, Node, is_emptied};

pub(super) const DROP: &str = "children=\"drop\" (--children drop)";

/// The ROI tables of `image` that have to change for their regions to stay on their pixels under `axes`.
fn rescaled(image: &StoredImage, axes: &[Axis]) -> Result<Vec<(String, NewTable)>> {
    let (location, rescaling) = (&image.node.location, Rescaling::between(&image.description.axes, axes));
    let names = if rescaling.is_empty() { Vec::new() } else { roi_table_names(location)? };
    let table = |name: String| {
        let remedy =
            "Its regions can't follow the new pixel size, so keep the old one, or move the table away";
        read_places(location, &name, &image.description.axes).map_err(|error| error.noting(remedy))?;
        Ok((name.clone(), NewTable::Copy(location.join(TABLES).join(&name), rescaling.clone())))
    };
    names.into_iter().map(table).collect()
}

fn tables_attributes(image: &Location) -> Result<Attributes> {
    Ok(Node::read_unless_emptied(&image.join(TABLES))?.map(|group| group.attributes).unwrap_or_default())
}

/// Plans the `new` tables, some of which may be those of `source`, beside those of the image that is `kept`.
///
/// It returns the names of the tables that stay as they are.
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
        for (name, table) in rescaled(source, axes)? {
            let copies =
                new.iter_mut().filter(|(own, old)| *own == name && matches!(old, NewTable::Copy(..)));
            copies.for_each(|own| own.1 = table.clone());
        }
    }
    let mut staying = kept.map(table_names).transpose()?.unwrap_or_default();
    let is_new = |name: &String, new: &[(String, NewTable)]| new.iter().any(|(own, _)| own == name);
    if let Some(old) = old.filter(|_| staying.iter().any(|name| !is_new(name, &new))) {
        let changed =
            Vec::from_iter(rescaled(old, axes)?.into_iter().filter(|(name, _)| !is_new(name, &new)));
        new.extend(changed);
    }
    staying.retain(|name| !is_new(name, &new));
    if !new.is_empty() {
        let tables = Tables::plan(&new, (axes, parent.shape()), (attributes, &staying), parent.version);
        tables.check()?;
        planned.plan.tables = Some(tables);
        let replaced =
            documents_of(TABLES).into_iter().chain(new.iter().map(|(name, _)| within(TABLES, name)));
        planned.plan.intent.retire.extend(replaced.filter(|_| kept.is_some()));
    }
    Ok(staying)
}

/// Those of the tables `names` of `image` that describe the ids of its label image `labels`.
pub(super) fn describing(image: &Location, names: &[String], labels: &str) -> Result<Vec<String>> {
    let look =
        |name: &String| Ok(describes_labels(&image.join(TABLES).join(name), labels)?.then(|| name.clone()));
    Ok(image.each(names, look)?.into_iter().flatten().collect())
}

/// Refuses to give the label image `labels` other ids while there are `tables` that describe its old ones.
pub(super) fn check_undescribed(image: &Location, labels: &str, tables: &[String]) -> Result<()> {
    if !tables.is_empty() {
        refuse!(
            "{image}: its tables {tables:?} describe the ids of the labels {labels:?}, and would be wrong for new \
             ones. Set {DROP} to remove them, or give the new labels another name"
        );
    }
    Ok(())
}

/// Plans for the labels and the `tables` of the image `old` to stay, except the labels named `rewritten`.
pub(super) fn keep_children(
    old: &Node,
    parent: &Parent,
    rewritten: &[String],
    tables: &[String],
    planned: &mut Planned,
) -> Result<()> {
    let (location, labels) = (&old.location, old.location.join(LABELS));
    planned.plan.intent.retire.extend(rewritten.iter().map(|name| within(LABELS, name)));
    planned.plan.premises.extend(parent.premise_over(old)?);
    let mut kept = all_label_names(location)?;
    kept.retain(|name| !rewritten.contains(name) && labels.join(name).exists().unwrap_or(true));
    let changes_version = Version::of(old) != parent.version;
    if kept.is_empty() && tables.is_empty() {
        let lists = [LABELS, TABLES].into_iter().flat_map(documents_of);
        planned.plan.intent.retire.extend(lists.filter(|_| changes_version));
        return Ok(());
    }
    let is_lost = |image: &Location| is_emptied(image) || is_emptied(&image.join("0"));
    // What a loss of power has emptied says nothing to compare with.
    if is_lost(location) {
        return Ok(());
    }
    kept.retain(|name| !is_lost(&labels.join(name)));

    let old = StoredImage::new(old.clone())?;
    let lengths = |axes: &[Axis], shape: &[usize]| -> Vec<_> {
        axes.iter()
            .map(|axis| axis.name)
            .zip(shape.to_vec())
            .filter(|(name, _)| *name != AxisName::C)
            .collect()
    };
    if lengths(&old.description.axes, &old.first().shape) != lengths(&parent.levels[0].0, parent.shape()) {
        refuse!(
            "{location}: its labels or tables would not fit the new image, which has shape {:?} in place of {:?}, \
             or other axes. Set {DROP} to remove them, or write elsewhere",
            parent.shape(),
            old.first().shape
        );
    }
    if changes_version {
        refuse!(
            "{location}: its labels or tables would not fit the new image, which has version {} in place of {}. \
             Convert it in place to that version first, or set {DROP} to remove them",
            parent.version,
            old.version
        );
    }
    follow_labels(&old, parent, &kept, false, planned)
}

//! Plans to keep the labels and tables of an image that is replaced, or whose coordinates change.

use super::destination::documents_of;
use super::parent::Parent;
use super::planned::Planned;
use super::rebuild::rebuild_stale_labels;
use super::tables::DROP;
use crate::base::{Result, refuse};
use crate::storage::Location;
use crate::zarr::{
    Axis, AxisName, LABELS, Node, StoredImage, TABLES, Version, all_label_names, is_emptied, join_path,
};

/// Keeps the `tables` and the labels of `old`, except those in `rewritten`. Fails if they no longer fit.
pub(super) fn keep_children(
    old: &Node,
    parent: &Parent,
    rewritten: &[String],
    tables: &[String],
    planned: &mut Planned,
) -> Result<()> {
    let (location, labels) = (&old.location, old.location.join(LABELS));
    planned.plan.intent.retire.extend(rewritten.iter().map(|name| join_path(LABELS, name)));
    planned.plan.preconditions.extend(parent.precondition_over(old)?);
    let mut kept = all_label_names(location)?;
    kept.retain(|name| !rewritten.contains(name) && labels.join(name).exists().unwrap_or(true));
    let changes_version = Version::of(old) != parent.version;
    if kept.is_empty() && tables.is_empty() {
        let lists = [LABELS, TABLES].into_iter().flat_map(documents_of);
        planned.plan.intent.retire.extend(lists.filter(|_| changes_version));
        return Ok(());
    }
    let is_lost = |image: &Location| is_emptied(image) || is_emptied(&image.join("0"));
    // Metadata that a power loss has emptied can't be compared.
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
            location,
            "its labels or tables would not fit the new image, which has shape {:?} in place of {:?}, \
             or other axes. Set {DROP} to remove them, or write elsewhere",
            parent.shape(),
            old.first().shape
        );
    }
    if changes_version {
        refuse!(
            location,
            "its labels or tables would not fit the new image, which has version {} in place of {}. \
             Convert it in place to that version first, or set {DROP} to remove them",
            parent.version,
            old.version
        );
    }
    rebuild_stale_labels(&old, parent, &kept, false, planned)
}

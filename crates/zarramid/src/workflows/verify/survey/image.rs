//! Checks an image's metadata against the arrays that it lists.

use serde_json::Value;

use super::array::Unusable;
use super::walk::{NodeKind, ParentInfo, Survey};
use crate::base::Result;
use crate::storage::Location;
use crate::workflows::verify::metadata::{SpecVersion, list};
use crate::workflows::verify::report::ProblemKind;
use crate::zarr::{Node, StoredArray, listed_axes};

/// One of the datasets that a `multiscales` entry lists.
pub(super) struct ListedArray {
    pub folder: Location,
    pub array: Result<StoredArray, Unusable>,
    /// False if an earlier entry lists the array too, and has already queued it.
    pub is_new: bool,
}

impl Survey<'_> {
    pub(super) fn check_image(
        &mut self,
        node: &Node,
        ome: &Value,
        is_unfinished: bool,
        context: &ParentInfo,
    ) -> Result<()> {
        for (number, entry) in list(&ome["multiscales"]).iter().enumerate() {
            let (datasets, mut levels) = (list(&entry["datasets"]), Vec::new());
            for path in datasets.iter().filter_map(|dataset| dataset["path"].as_str()) {
                if let Some(folder) = self.resolve(node, path) {
                    levels.push(self.open_level(folder)?);
                }
            }
            let arrays: Vec<_> = levels.iter().filter_map(|level| level.array.as_ref().ok()).collect();
            self.check_axes(node, entry, &arrays, context);
            if number == 0 && (context.is_label || ome.get("image-label").is_some()) {
                self.check_label(node, datasets.len(), &arrays, context);
            }
            // zarramid only writes and rebuilds the first entry.
            match (number == 0).then(|| self.recorded_pyramid(node, entry, &levels)).flatten() {
                Some(pyramid) => self.add_pyramid(pyramid, levels, is_unfinished)?,
                None => {
                    self.check_order(node, &arrays);
                    let mut arrays =
                        levels.into_iter().filter(|level| level.is_new).flat_map(|level| level.array);
                    arrays.try_for_each(|array| self.add_array(array))?;
                }
            }
        }
        Ok(())
    }

    fn open_level(&mut self, folder: Location) -> Result<ListedArray> {
        let array = match self.read_node(&folder)? {
            NodeKind::Node(node, _) if node.is_array => self.open_array(*node),
            NodeKind::Unreadable { is_damaged: true } => Err(Unusable::Invalid),
            NodeKind::Unreadable { is_damaged: false } | NodeKind::BeingWritten => Err(Unusable::Unchecked),
            found @ (NodeKind::Node(..) | NodeKind::Nothing) => {
                let message = "this is listed as a level, but there is no array. \
                               Restore it or, for a lower level, build the pyramid again";
                self.findings.problem(&folder, ProblemKind::Missing, message);
                // A group in the level's place is someone's data, which a repair must not remove.
                let is_group = matches!(found, NodeKind::Node(node, _) if !node.metadata.is_empty());
                Err(if is_group { Unusable::Unchecked } else { Unusable::Invalid })
            }
        };
        Ok(ListedArray { is_new: self.mark_visited(&folder), folder, array })
    }

    fn check_axes(&self, image: &Node, entry: &Value, arrays: &[&StoredArray], context: &ParentInfo) {
        let (axes, Some(first)) = (listed_axes(entry), arrays.first()) else { return };
        let rank = axes.map_or(first.shape.len(), Vec::len);
        if let Some(wrong) = arrays.iter().find(|array| array.shape.len() != rank) {
            let (name, own) = (wrong.node.location.name(), wrong.shape.len());
            let fault = format!("the image has {rank} axes, but its level {name:?} has {own}");
            return self.report_violation(image, format!("{fault}. Correct the axes, or the level"));
        }
        let names: Option<Vec<_>> =
            axes.and_then(|axes| axes.iter().map(|axis| axis["name"].as_str()).collect());
        let Some(names) = names.filter(|_| context.spec == Some(SpecVersion::V0_5)) else { return };
        let is_wrong = |array: &StoredArray| array.dimension_names.as_ref().is_some_and(|own| *own != names);
        // If all levels disagree with the axes, report that once.
        if arrays.len() > 1 && arrays.iter().all(|array| is_wrong(array)) {
            return self.report_violation(
                image,
                format!("its axes, {names:?}, must be its levels' dimension_names. Correct either"),
            );
        }
        for array in arrays {
            if is_wrong(array) {
                self.report_violation(
                    &array.node,
                    format!("dimension_names must be the image's axes, {names:?}. Correct it"),
                );
            } else if array.dimension_names.is_none() {
                let advice =
                    format!("dimension_names should be given, as {names:?}; some readers insist on it");
                self.findings.note(&array.node.attributes_file(), advice);
            }
        }
    }

    fn check_order(&self, image: &Node, arrays: &[&StoredArray]) {
        let grows = |pair: &&[&StoredArray]| {
            let (above, below) = (&pair[0].shape, &pair[1].shape);
            above.len() == below.len() && above.iter().zip(below).any(|(above, below)| below > above)
        };
        if let Some([above, below]) = arrays.windows(2).find(grows) {
            let shapes = format!("{:?} comes before {:?}", above.shape, below.shape);
            self.report_violation(
                image,
                format!("datasets must go from large to small, but {shapes}. Reorder them"),
            );
        }
    }

    fn check_label(&self, label: &Node, levels: usize, arrays: &[&StoredArray], context: &ParentInfo) {
        let mut types = arrays.iter().map(|array| array.dtype);
        if let Some(dtype) = types.find(|&dtype| dtype.is_float() || dtype != dtype.numeric()) {
            self.report_violation(
                label,
                format!("labels must be integers, not {dtype}. Write them again with an integer type"),
            );
        }
        if let Some(wanted) = context.image_levels.filter(|&wanted| wanted != levels && levels > 0) {
            let fault = format!("labels must have as many levels as their image, {wanted}, not {levels}");
            self.report_violation(label, format!("{fault}. Run `zarramid pyramid` on the image"));
        }
    }
}

//! Checks a group's metadata, and the groups that it lists: labels, wells, fields of view and series.

use serde_json::Value;

use super::walk::{NodeKind, ParentInfo, Survey};
use crate::base::Result;
use crate::storage::{EntryKind, Location};
use crate::workflows::verify::metadata::{self, list};
use crate::workflows::verify::report::ProblemKind;
use crate::zarr::{LABELS, Node, TABLES, namespace};

/// The expected kind of a listed group: its name in messages, and its key in the metadata.
type Role = (&'static str, &'static str);
const IMAGE: Role = ("an image", "multiscales");
const WELL: Role = ("a well", "well");

impl Survey<'_> {
    /// Checks a group and its members, and updates `context` for the nodes below.
    pub(super) fn check_group(
        &mut self,
        node: &Node,
        is_unfinished: bool,
        context: &mut ParentInfo,
    ) -> Result<()> {
        self.check_zarr_fields(node);
        context.spec = metadata::check(node, context.spec, &node.attributes_file(), self.findings);
        let ome = Value::Object(namespace(&node.attributes).clone());
        let paths = |entries| list(entries).iter().filter_map(|entry| entry["path"].as_str());
        let names = |entries| list(entries).iter().filter_map(Value::as_str);

        if ome.get("multiscales").is_some() {
            self.check_image(node, &ome, is_unfinished, context)?;
            let levels = list(&ome["multiscales"][0]["datasets"]).len();
            (context.image_levels, context.is_label) = ((levels > 0).then_some(levels), false);
        } else if node.location.name() == LABELS {
            context.is_label = true;
            self.check_members(node, names(&ome[LABELS]), IMAGE, context)?;
        } else if node.location.name() == TABLES {
            self.check_tables(node)?;
        }
        if let Some(plate) = ome.get("plate") {
            let ids = list(&plate["acquisitions"]).iter().map(|acquisition| acquisition["id"].as_u64());
            context.acquisitions = ids.collect::<Option<Vec<_>>>().filter(|ids| !ids.is_empty());
            context.plate_depth = Some(context.depth);
            self.check_members(node, paths(&plate["wells"]), WELL, context)?;
        } else if ome.get("bioformats2raw.layout").is_some() {
            let index = Node::read(&node.location.join("OME")).ok().flatten();
            match index.as_ref().and_then(|index| namespace(&index.attributes).get("series")) {
                Some(series) => {
                    self.check_members(node, list(series).iter().filter_map(Value::as_str), IMAGE, context)?
                }
                None => self.check_members(
                    node,
                    numbered_series(&node.location).iter().map(String::as_str),
                    IMAGE,
                    context,
                )?,
            }
        }
        if let Some(well) = ome.get("well") {
            self.check_acquisitions(node, list(&well["images"]), context);
            self.check_members(node, paths(&well["images"]), IMAGE, context)?;
        }
        Ok(())
    }

    /// Resolves a `path` from the metadata of `group`. Reports a path that leads outside the group.
    pub(super) fn resolve(&self, group: &Node, path: &str) -> Option<Location> {
        let location = group.location.descend(path).ok();
        if location.is_none() {
            self.report_violation(group, format!("the path {path:?} is not inside the group. Correct it"));
        }
        location
    }

    /// Reports that a node's metadata breaks a rule in the specification's text.
    pub(super) fn report_violation(&self, node: &Node, message: String) {
        self.findings.problem(&node.attributes_file(), ProblemKind::Spec, message);
    }

    fn check_members<'p>(
        &mut self,
        group: &Node,
        paths: impl Iterator<Item = &'p str>,
        (role, key): Role,
        context: &ParentInfo,
    ) -> Result<()> {
        for path in paths {
            let Some(member) = self.resolve(group, path).filter(|member| self.mark_visited(member)) else {
                continue;
            };
            let found = self.read_node(&member)?;
            let is_wrong_kind = match &found {
                NodeKind::Node(node, _) => node.is_array || !namespace(&node.attributes).contains_key(key),
                other => matches!(other, NodeKind::Nothing),
            };
            if is_wrong_kind {
                let state =
                    if matches!(member.exists(), Ok(true)) { "has no such metadata" } else { "is absent" };
                let message = format!("it is listed as {role}, but {state}. Restore it, or correct the list");
                self.findings.problem(&member, ProblemKind::Missing, message);
            }
            if matches!(member.kind(), Ok(Some(EntryKind::Folder))) {
                self.enter(&member, found, context)?;
            }
        }
        Ok(())
    }

    fn check_acquisitions(&self, well: &Node, images: &[Value], context: &ParentInfo) {
        let Some(ids) = &context.acquisitions else { return };
        for (number, image) in images.iter().enumerate() {
            let is_known =
                |id: &Value| !id.is_number() || ids.iter().any(|known| id.as_f64() == Some(*known as f64));
            if !image.get("acquisition").map_or(ids.len() == 1, is_known) {
                let rule = format!("must be one of the plate's, {ids:?}");
                self.report_violation(well, format!("well.images[{number}].acquisition {rule}. Correct it"));
            }
        }
    }
}

/// Returns the series of a bioformats2raw layout without a list: the numbered folders and the first gap.
fn numbered_series(layout: &Location) -> Vec<String> {
    let names = layout.list().unwrap_or_default();
    let mut numbers: Vec<usize> = names.iter().filter_map(|name| name.parse().ok()).collect();
    numbers.sort_unstable();
    let gap = (0..numbers.len().max(1)).find(|&number| numbers.get(number) != Some(&number));
    numbers.iter().chain(&gap).map(usize::to_string).collect()
}

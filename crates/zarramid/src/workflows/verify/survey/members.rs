//! A group's metadata, and the groups that it lists: labels, wells, fields of view and series.

use serde_json::Value;

use super::walk::{NodeKind, ParentInfo, Survey};
use crate::base::Result;
use crate::storage::{EntryKind, Location};
use crate::workflows::verify::metadata::{self, list};
use crate::workflows::verify::report::ProblemKind;
use crate::zarr::{LABELS, Node, namespace};

/// What a listed group has to be: its name for people, and the key in its metadata.
type Role = (&'static str, &'static str);
const IMAGE: Role = ("an image", "multiscales");
const WELL: Role = ("a well", "well");

impl Survey<'_> {
    /// Checks a group and what it lists, and adds to `context` what it says about the nodes below.
    pub(super) fn group(&mut self, node: &Node, is_unfinished: bool, context: &mut ParentInfo) -> Result<()> {
        self.has_zarr_fields(node);
        context.edition = metadata::check(node, context.edition, &node.attributes_file(), self.findings);
        let ome = Value::Object(namespace(&node.attributes).clone());
        let paths = |entries| list(entries).iter().filter_map(|entry| entry["path"].as_str());
        let names = |entries| list(entries).iter().filter_map(Value::as_str);

        if ome.get("multiscales").is_some() {
            self.image(node, &ome, is_unfinished, context)?;
            let levels = list(&ome["multiscales"][0]["datasets"]).len();
            (context.image_levels, context.is_label) = ((levels > 0).then_some(levels), false);
        } else if node.location.name() == LABELS {
            context.is_label = true;
            self.members(node, names(&ome[LABELS]), IMAGE, context)?;
        }
        if let Some(plate) = ome.get("plate") {
            let ids = list(&plate["acquisitions"]).iter().map(|acquisition| acquisition["id"].as_u64());
            context.acquisitions = ids.collect::<Option<Vec<_>>>().filter(|ids| !ids.is_empty());
            context.plate_depth = Some(context.depth);
            self.members(node, paths(&plate["wells"]), WELL, context)?;
        } else if ome.get("bioformats2raw.layout").is_some() {
            let index = Node::read(&node.location.join("OME")).ok().flatten();
            match index.as_ref().and_then(|index| namespace(&index.attributes).get("series")) {
                Some(series) => {
                    self.members(node, list(series).iter().filter_map(Value::as_str), IMAGE, context)?
                }
                None => {
                    self.members(node, numbered(&node.location).iter().map(String::as_str), IMAGE, context)?
                }
            }
        }
        if let Some(well) = ome.get("well") {
            self.acquisitions(node, list(&well["images"]), context);
            self.members(node, paths(&well["images"]), IMAGE, context)?;
        }
        Ok(())
    }

    /// What lies at a `path` in `group`'s metadata, unless that leads outside the group.
    pub(super) fn resolve(&self, group: &Node, path: &str) -> Option<Location> {
        let location = group.location.descend(path).ok();
        if location.is_none() {
            self.breach(group, format!("the path {path:?} is not inside the group. Correct it"));
        }
        location
    }

    /// Reports that a node's metadata breaks a rule in the specification's text.
    pub(super) fn breach(&self, node: &Node, message: String) {
        self.findings.problem(&node.attributes_file(), ProblemKind::Spec, message);
    }

    fn members<'p>(
        &mut self,
        group: &Node,
        paths: impl Iterator<Item = &'p str>,
        (role, key): Role,
        context: &ParentInfo,
    ) -> Result<()> {
        for path in paths {
            let Some(member) = self.resolve(group, path).filter(|member| self.is_new(member)) else {
                continue;
            };
            let found = self.look(&member)?;
            let is_other = match &found {
                NodeKind::Node(node, _) => node.is_array || !namespace(&node.attributes).contains_key(key),
                other => matches!(other, NodeKind::Nothing),
            };
            if is_other {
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

    fn acquisitions(&self, well: &Node, images: &[Value], context: &ParentInfo) {
        let Some(ids) = &context.acquisitions else { return };
        for (number, image) in images.iter().enumerate() {
            let is_known =
                |id: &Value| !id.is_number() || ids.iter().any(|known| id.as_f64() == Some(*known as f64));
            if !image.get("acquisition").map_or(ids.len() == 1, is_known) {
                let rule = format!("must be one of the plate's, {ids:?}");
                self.breach(well, format!("well.images[{number}].acquisition {rule}. Correct it"));
            }
        }
    }
}

/// The series of a bioformats2raw layout without a list: its numbered folders, and the first gap in them.
fn numbered(layout: &Location) -> Vec<String> {
    let names = layout.list().unwrap_or_default();
    let mut numbers: Vec<usize> = names.iter().filter_map(|name| name.parse().ok()).collect();
    numbers.sort_unstable();
    let gap = (0..numbers.len().max(1)).find(|&number| numbers.get(number) != Some(&number));
    numbers.iter().chain(&gap).map(usize::to_string).collect()
}

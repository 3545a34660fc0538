//! Label images: the `image-label` entry, and the `labels` group that lists them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::version::{Version, is_image, namespace, namespace_mut};
use crate::base::{Result, refuse};
use crate::storage::{DOCUMENTS, Location};
use crate::zarr::node::{Attributes, Group, Node, unlisted};

/// The groups within an image that hold its label images, and its tables.
pub(crate) const LABELS: &str = "labels";
pub(crate) const TABLES: &str = "tables";

/// Colours and properties of individual label ids.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct LabelDisplay {
    /// Red, green, blue and opacity, by id.
    pub colors: BTreeMap<i128, [u8; 4]>,
    /// Any JSON fields, by id.
    pub properties: BTreeMap<i128, serde_json::Map<String, Value>>,
}

impl LabelDisplay {
    /// Sets `colors` and `properties` in an `image-label` entry, skipping either if it is empty.
    pub(crate) fn apply(&self, entry: &mut Attributes) -> Result<()> {
        let row = |id: i128, fields: Attributes| {
            let Some(id) = serde_json::Number::from_i128(id) else {
                refuse!("{id} can't be a label id. Give one that fits in 64 bits");
            };
            Ok(Value::Object([("label-value".into(), id.into())].into_iter().chain(fields).collect()))
        };
        let colors = self
            .colors
            .iter()
            .map(|(&id, rgba)| row(id, Attributes::from_iter([("rgba".into(), json!(rgba))])));
        let properties = self.properties.iter().map(|(&id, fields)| row(id, fields.clone()));
        for (key, rows) in [
            ("colors", colors.collect::<Result<Vec<_>>>()?),
            ("properties", properties.collect::<Result<_>>()?),
        ] {
            if !rows.is_empty() {
                entry.insert(key.into(), rows.into());
            }
        }
        Ok(())
    }
}

/// Checks that `name` can be the folder name of a label image.
pub fn check_label_name(name: &str) -> Result<()> {
    check_child_name(name, "a label image")
}

/// Fails unless `name` can be the folder of `what`, such as "a table".
pub(crate) fn check_child_name(name: &str, what: &str) -> Result<()> {
    let is_reserved = name.starts_with('.') || name.starts_with("__") || DOCUMENTS.contains(&name);
    let leads_elsewhere = |c| matches!(c, '/' | '\\') || cfg!(windows) && c == ':';
    if name.is_empty() || is_reserved || name.contains(|c: char| leads_elsewhere(c) || c.is_control()) {
        refuse!("{name:?} can't name {what}. Give a plain folder name, such as \"nuclei\"");
    }
    Ok(())
}

fn listed_names(attributes: &Attributes) -> Vec<String> {
    let names = namespace(attributes).get(LABELS).and_then(Value::as_array).into_iter().flatten();
    names.filter_map(Value::as_str).map(String::from).collect()
}

/// Returns the parent image's location, if `node` is in a `labels` folder.
pub(crate) fn parent_image(node: &Location) -> Option<Location> {
    node.parent().filter(|folder| folder.name() == LABELS)?.parent()
}

/// Returns the names of the label images that `image` lists.
pub(crate) fn label_names(image: &Location) -> Result<Vec<String>> {
    Ok(Node::read(&image.join(LABELS))?.map(|group| listed_names(&group.attributes)).unwrap_or_default())
}

/// Like [`label_names`], followed by any unlisted images in the `labels` folder.
pub(crate) fn all_label_names(image: &Location) -> Result<Vec<String>> {
    let labels = image.join(LABELS);
    let mut names =
        Node::read_unless_emptied(&labels)?.map(|group| listed_names(&group.attributes)).unwrap_or_default();
    names.extend(unlisted_images(&labels, &names)?.into_iter().map(|node| node.location.name()));
    Ok(names)
}

fn unlisted_images(labels: &Location, listed: &[String]) -> Result<Vec<Node>> {
    let names =
        unlisted(labels, |name| listed.iter().any(|own| own == name) || check_label_name(name).is_err())?;
    let nodes = labels.each(&names, |name| Node::read(&labels.join(name)))?;
    Ok(nodes.into_iter().flatten().filter(is_image).collect())
}

/// Returns the label images in the group `labels` that zarramid wrote, but that its list lacks.
pub(crate) fn own_unlisted_labels(labels: &Location) -> Result<Vec<String>> {
    let listed = Node::read(labels)?.map(|group| listed_names(&group.attributes)).unwrap_or_default();
    let is_own =
        |node: &Node| namespace(&node.attributes)["multiscales"][0]["metadata"]["method"] == "zarramid";
    Ok(unlisted_images(labels, &listed)?
        .into_iter()
        .filter(is_own)
        .map(|node| node.location.name())
        .collect())
}

/// Returns the attributes of an image's `labels` group, other than the list.
pub(crate) fn labels_attributes(image: &Location) -> Result<Attributes> {
    let group = Node::read_unless_emptied(&image.join(LABELS))?;
    let mut attributes = group.map(|group| group.attributes).unwrap_or_default();
    attributes.retain(|key, _| key != LABELS && key != "ome");
    Ok(attributes)
}

/// Whether a parent image lists `node` as a label image, which holds even without an `image-label` entry.
pub(super) fn is_listed_label(node: &Location) -> Result<bool> {
    let Some(image) = parent_image(node) else { return Ok(false) };
    Ok(label_names(&image)?.contains(&node.name()))
}

/// Returns the `labels` group `existing` without `name` on its list.
pub(crate) fn without_label(existing: &Node, name: &str) -> Group {
    let mut group = Group::based_on(Some(existing), existing.format);
    // Some writers put the list outside the namespace, even in 0.5.
    for (key, value) in &mut group.attributes {
        let list = if key == "ome" { value.get_mut(LABELS) } else { Some(value).filter(|_| key == LABELS) };
        list.and_then(Value::as_array_mut).into_iter().for_each(|list| list.retain(|own| own != name));
    }
    group
}

pub(crate) fn with_labels(existing: Option<&Node>, names: &[String], version: Version) -> Group {
    let mut group = Group::based_on(existing, version.format());
    let mut all = listed_names(&group.attributes);
    for name in names {
        if !all.contains(name) {
            all.push(name.clone());
        }
    }
    namespace_mut(&mut group.attributes, version).insert(LABELS.into(), json!(all));
    group
}

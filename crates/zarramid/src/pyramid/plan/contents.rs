//! Plans what happens to an image's other nodes and metadata, so that a write removes only what it replaces.

use serde_json::Value;

use super::carried::{CarriedMetadata, carry_unknown_keys, extra_entries};
use super::destination::{documents_of, exists_error};
use super::output::{ImagePlan, Output};
use super::planned::Planned;
use crate::base::Result;
use crate::storage::{DOCUMENTS, Location, is_ignored};
use crate::zarr::{
    LABELS, LiveRecord, StoredImage, Subtree, TABLES, Version, WrittenEntries, all_label_names, join_path,
    namespace, subtrees, table_names,
};

/// The stored images from which a new image takes metadata and child nodes.
#[derive(Default)]
pub(super) struct RelatedImages<'i> {
    /// The image that the pixels are copied or computed from.
    pub source: Option<&'i StoredImage>,
    /// Whether everything else in `source` is copied too.
    pub is_copy: bool,
    /// The image that is replaced, and whether it has the new image's axes and shape.
    pub old: Option<(&'i StoredImage, bool)>,
    pub drops_children: bool,
}

impl RelatedImages<'_> {
    /// Builds the output for `image`, and adds the nodes to copy or convert to `planned`.
    pub fn output(
        &self,
        mut image: ImagePlan,
        record: Option<LiveRecord>,
        location: &Location,
        planned: &mut Planned,
    ) -> Result<Output> {
        let (version, axes) = (image.version, image.description.axes.clone());
        let is_in_place = |stored: &StoredImage| stored.node.location.is_same(location);
        let copied = self.source.filter(|source| self.is_copy && !is_in_place(source));
        // A label image's folder is replaced whole when it is written along with its image.
        let is_child = !image.path.is_empty();

        let mut copies = copied.map(|source| self.other_nodes(source)).transpose()?.unwrap_or_default();
        copies.extend(copied.map(stray_files).transpose()?.into_iter().flatten());
        copies.retain(|copy| !location.path().starts_with(copy.from.path()));
        let mut entries = copied.map(|source| extra_entries(source, true, version)).unwrap_or_default();
        if let Some((old, has_same_shape)) =
            self.old.filter(|(old, _)| !is_child || self.source.is_some_and(is_in_place) && is_in_place(old))
        {
            carry_unknown_keys(&old.node, &mut image.group.attributes, version);
            let first_path = |entry: &Value| entry["datasets"][0]["path"].clone();
            let mut own = extra_entries(old, has_same_shape, version);
            own.retain(|own| {
                !entries.iter().any(|new| first_path(new) == first_path(own) && new["name"] == own["name"])
            });
            entries.extend(own);
            if is_child || Version::of(&old.node) != version {
                for other in self.other_nodes(old)? {
                    let is_replaced = copies.iter().any(|copy| copy.to == other.to);
                    copies.extend((!is_replaced && (is_child || other.check(version)?)).then_some(other));
                }
            }
        }
        add_copies(copies, &image, planned)?;
        // A label image that is replaced in place still belongs to the same image.
        let own_image =
            self.old.and_then(|(old, _)| namespace(&old.node.attributes).get("image-label")?.get("source"));
        if let (Some(label), Some(source)) = (&mut image.description.label, own_image) {
            label.entry("source").or_insert(source.clone());
        }

        let template =
            self.source.or(self.old.filter(|(_, has_same_shape)| *has_same_shape).map(|(old, _)| old));
        let carried = template.map(|stored| CarriedMetadata {
            stored,
            is_in_place: is_in_place(stored),
            has_nodes: self.is_copy && !self.drops_children || is_in_place(stored),
        });
        carried.iter().for_each(|carried| carried.apply(&mut image));
        Ok(image.into_output_with(None, |list| {
            carried.inspect(|carried| carried.amend(&mut list[0], &axes, version));
            record.inspect(|record| record.store(&mut list[0]));
            list.extend(entries);
        }))
    }

    /// Lists everything in `stored` besides its levels, label images and tables.
    fn other_nodes(&self, stored: &StoredImage) -> Result<Vec<Subtree>> {
        let (location, mut skipped) = (&stored.node.location, stored.level_paths());
        if self.drops_children {
            skipped.extend([LABELS, TABLES].map(String::from));
        } else {
            skipped.extend(all_label_names(location)?.iter().map(|name| join_path(LABELS, name)));
            skipped.extend(table_names(location)?.iter().map(|name| join_path(TABLES, name)));
            // Always descend into these two groups, since their own metadata is written anew.
            skipped.extend([LABELS, TABLES].map(|group| join_path(group, DOCUMENTS[0])));
        }
        let mut found = subtrees(&stored.node, &skipped)?;
        found.retain(|subtree| !(subtree.is_shallow && [LABELS, TABLES].contains(&subtree.to.as_str())));
        Ok(found)
    }
}

/// Lists the non-chunk files in the level folders of `stored`, to be copied into the new level folders.
fn stray_files(stored: &StoredImage) -> Result<Vec<Subtree>> {
    let mut found = Vec::new();
    for (number, (_, array)) in stored.levels.iter().enumerate() {
        let folder = &array.node.location;
        let is_stray = |name: &String| {
            !(WrittenEntries::is_chunk(name) || DOCUMENTS.contains(&name.as_str()) || is_ignored(name))
        };
        let names = folder.list_if_possible()?.into_iter().flatten().filter(is_stray);
        found.extend(names.map(|name| Subtree::new(folder.join(&name), format!("{number}/{name}"))));
    }
    Ok(found)
}

/// Plans to copy `copies` into `image`, replacing whatever is at their paths.
pub(super) fn add_copies(copies: Vec<Subtree>, image: &ImagePlan, planned: &mut Planned) -> Result<()> {
    let levels = image.downsampling.steps.len() + 1;
    for mut copy in copies {
        let top = copy.to.split('/').next().and_then(|top| top.parse::<usize>().ok());
        if top.is_some_and(|number| number < levels && copy.to == number.to_string()) {
            if copy.is_shallow {
                continue;
            }
            let problem = "a new level needs this name, but this is not one of the image's levels. Rename it";
            return Err(exists_error(&copy.from, problem));
        }
        copy.check(image.version)?;
        copy.to = join_path(&image.path, &copy.to);
        if planned.plan.journal.staged {
            planned.plan.intent.retire.extend(if copy.is_shallow {
                documents_of(&copy.to)
            } else {
                vec![copy.to.clone()]
            });
        }
        planned.plan.copies.push((copy, image.version));
    }
    Ok(())
}

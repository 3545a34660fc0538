//! Consolidated metadata: a group's copy of the metadata below it, which readers trust over the originals.

use serde_json::{Value, json};

use super::{Attributes, DOCUMENTS, read_json, to_bytes};
use crate::error::Result;
use crate::store::{Kind, Location};

/// Brings every consolidated copy of `node`'s metadata up to date: its own, and those of the groups above.
pub(crate) fn refresh_consolidated(node: &Location, workspace: &Location) -> Result<()> {
    let mut next = Some(node.clone());
    while let Some(group) = next {
        if let Some(mut document) = read_json(&group.join("zarr.json"))? {
            if let Some(Value::Object(copies)) =
                document.get_mut("consolidated_metadata").and_then(|c| c.get_mut("metadata"))
            {
                *copies = version_3_copies(&group)?;
                group.join("zarr.json").write(&to_bytes(&document), workspace)?;
            }
        } else if let Some(mut document) = read_json(&group.join(".zmetadata"))? {
            let mut copies = Attributes::new();
            collect(&group, "", &DOCUMENTS[..3], &mut copies)?;
            document.insert("metadata".into(), copies.into());
            group.join(".zmetadata").write(&to_bytes(&document), workspace)?;
        }
        next = group.parent().filter(is_group);
    }
    Ok(())
}

fn is_group(location: &Location) -> bool {
    ["zarr.json", ".zgroup"].iter().any(|name| location.join(name).exists().unwrap_or(false))
}

/// Version 3 names each node by its path, leaves out the root, and keeps the tree flat.
fn version_3_copies(group: &Location) -> Result<Attributes> {
    let mut files = Attributes::new();
    collect(group, "", &["zarr.json"], &mut files)?;
    let flattened = |(file, mut document): (String, Value)| {
        if document["node_type"] == "group" {
            document["consolidated_metadata"] =
                json!({"kind": "inline", "must_understand": false, "metadata": {}});
        }
        Some((file.strip_suffix("/zarr.json")?.to_owned(), document))
    };
    Ok(files.into_iter().filter_map(flattened).collect())
}

/// Gathers the metadata files of the node at `prefix`, and of all below it, by their paths.
fn collect(root: &Location, prefix: &str, names: &[&str], files: &mut Attributes) -> Result<()> {
    let mut has_children = false;
    for name in names {
        let path = format!("{prefix}{name}");
        if let Some(document) = read_json(&root.join(&path))? {
            has_children |=
                *name == ".zgroup" || document.get("node_type").is_some_and(|kind| kind == "group");
            files.insert(path, document.into());
        }
    }
    for child in if has_children { root.join(prefix).list()? } else { Vec::new() } {
        if root.join(prefix).join(&child).kind()? == Some(Kind::Folder) {
            collect(root, &format!("{prefix}{child}/"), names, files)?;
        }
    }
    Ok(())
}

//! Consolidated metadata: a group's copy of the metadata below it. Readers prefer it to the original files.

use serde_json::{Value, json};

use super::documents::is_emptied;
use super::json::{Attributes, json_bytes, read_json};
use crate::base::{Result, if_usable};
use crate::storage::{DOCUMENTS, EntryKind, Location};

/// Updates the consolidated metadata of `node` and of the groups above it.
///
/// The value that `guard` returns for a group is held while that group is updated.
pub(crate) fn refresh_consolidated<G>(
    node: &Location,
    workspace: &Location,
    guard: impl Fn(&Location) -> Result<G>,
) -> Result<()> {
    let mut groups = vec![node.clone()];
    while let Some(outer) = groups.last().and_then(Location::parent) {
        if !is_group(&outer)? {
            break;
        }
        groups.push(outer);
    }
    for group in groups {
        if read_consolidated(&group)?.is_none() {
            continue;
        }
        let _guard = guard(&group)?;
        let Some((file, mut document)) = read_consolidated(&group)? else { continue };
        if file.name() == "zarr.json" {
            document["consolidated_metadata"]["metadata"] = collect_v3(&group)?.into();
        } else {
            let mut copies = Attributes::new();
            collect(&group, "", &DOCUMENTS[..3], &mut copies)?;
            document.insert("metadata".into(), copies.into());
        }
        file.write(&json_bytes(&document), workspace)?;
    }
    Ok(())
}

/// Returns the file that holds the consolidated metadata of `group`, if any, and its contents.
fn read_consolidated(group: &Location) -> Result<Option<(Location, Attributes)>> {
    let (v3_file, v2_file) = (group.join("zarr.json"), group.join(".zmetadata"));
    let has_copies = |document: &Attributes| {
        document.get("consolidated_metadata").is_some_and(|it| it["metadata"].is_object())
    };
    let found = match read_json(&v3_file) {
        Err(_) if is_emptied(group) => return Ok(None),
        found => found?,
    };
    Ok(match found {
        Some(document) => has_copies(&document).then_some((v3_file, document)),
        None => read_json(&v2_file)?.map(|document| (v2_file, document)),
    })
}

fn is_group(location: &Location) -> Result<bool> {
    let has = |name: &&str| match location.join(name).is_file() {
        // A writer may have no access to anything above its own node.
        Err(error) if error.is_denial() => Ok(false),
        found => Ok(if_usable(found)? == Some(true)),
    };
    Ok(location.each(&["zarr.json", ".zgroup"], has)?.contains(&true))
}

/// Collects the entries for Zarr v3, which are flat, keyed by node path, and exclude the root.
fn collect_v3(group: &Location) -> Result<Attributes> {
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

/// Adds the metadata files of the node at `prefix` and of its descendants to `files`, keyed by path.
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
        if root.join(prefix).join(&child).kind()? == Some(EntryKind::Folder) {
            collect(root, &format!("{prefix}{child}/"), names, files)?;
        }
    }
    Ok(())
}

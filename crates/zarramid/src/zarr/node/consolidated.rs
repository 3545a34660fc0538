//! Consolidated metadata: a group's copy of the metadata below it. Readers prefer it to the original files.

use serde_json::{Value, json};

use super::documents::is_emptied;
use super::json::{Attributes, json_bytes, read_json};
use crate::base::{Result, if_usable};
use crate::storage::{DOCUMENTS, EntryKind, Location, RECONSOLIDATE, is_ignored};

const V3_KEY: &str = "consolidated_metadata";
const V2_FILE: &str = ".zmetadata";

/// Updates the consolidated metadata of `node` and of the groups above it.
///
/// The value that `guard` returns for a group is held while that group is updated.
pub(crate) fn refresh_consolidated<G>(
    node: &Location,
    workspace: &Location,
    guard: impl Fn(&Location) -> Result<G>,
) -> Result<()> {
    let (has_own, outer) = node.both(|| has_consolidated(node), || consolidated_above(node))?;
    has_own
        .then_some(node)
        .into_iter()
        .chain(&outer)
        .try_for_each(|group| reconsolidate(group, workspace, &guard))
}

/// Returns the groups that contain `node`, innermost first.
fn groups_above(node: &Location) -> Result<Vec<Location>> {
    let mut groups = Vec::new();
    for outer in std::iter::successors(node.parent(), Location::parent) {
        if !is_group(&outer)? {
            break;
        }
        groups.push(outer);
    }
    Ok(groups)
}

/// Returns the groups that contain `node` and [keep consolidated metadata](keeps_consolidated), innermost first.
pub(crate) fn consolidated_above(node: &Location) -> Result<Vec<Location>> {
    let groups =
        node.each(&groups_above(node)?, |group| Ok(keeps_consolidated(group)?.then(|| group.clone())))?;
    Ok(groups.into_iter().flatten().collect())
}

/// Whether `group` has consolidated metadata, or is going to get it back.
pub(crate) fn keeps_consolidated(group: &Location) -> Result<bool> {
    let (has_own, is_withdrawn) =
        group.both(|| has_consolidated(group), || group.join(RECONSOLIDATE).is_file())?;
    Ok(has_own || is_withdrawn)
}

pub(crate) fn has_consolidated(group: &Location) -> Result<bool> {
    Ok(read_consolidated(group)?.is_some())
}

/// Updates the consolidated metadata of `group`, if it has any, while holding the value that `guard` returns.
pub(crate) fn reconsolidate<G>(
    group: &Location,
    workspace: &Location,
    guard: impl Fn(&Location) -> Result<G>,
) -> Result<()> {
    if !has_consolidated(group)? {
        return Ok(());
    }
    let _guard = guard(group)?;
    read_consolidated(group)?
        .map_or(Ok(()), |(file, document)| file.write(&consolidated(group, &file, document)?, workspace))
}

/// Puts copies of the current metadata below `group` into `document`, which belongs in `file`.
fn consolidated(group: &Location, file: &Location, mut document: Attributes) -> Result<Vec<u8>> {
    if file.name() == V2_FILE {
        document.insert("metadata".into(), collect(group, "", &DOCUMENTS[..3])?.into());
    } else {
        document[V3_KEY]["metadata"] = collect_v3(group)?.into();
    }
    Ok(json_bytes(&document))
}

/// Removes the consolidated metadata of `group`, and leaves a file that tells [`restore_consolidated`] its form.
pub(crate) fn withdraw_consolidated(group: &Location, workspace: &Location) -> Result<()> {
    let Some((file, mut document)) = read_consolidated(group)? else { return Ok(()) };
    let is_inline = file.name() != V2_FILE;
    let mut form = if is_inline { document[V3_KEY].take() } else { std::mem::take(&mut document).into() };
    form["metadata"] = json!({});
    group.join(RECONSOLIDATE).write_durably(&json_bytes(&form), workspace, true)?;
    if is_inline { file.write_durably(&json_bytes(&document), workspace, true) } else { file.remove_file() }
}

/// Consolidates the metadata of `group` again, if it has been [withdrawn](withdraw_consolidated).
pub(crate) fn restore_consolidated(group: &Location, workspace: &Location) -> Result<()> {
    let (marker, v3_file) = (group.join(RECONSOLIDATE), group.join("zarr.json"));
    let Some(form) = read_json(&marker)? else { return Ok(()) };
    let (file, document) = match read_json(&v3_file)? {
        Some(mut document) => {
            document.insert(V3_KEY.into(), form.into());
            (v3_file, document)
        }
        None => (group.join(V2_FILE), form),
    };
    let first = consolidated(group, &file, document.clone())?;
    file.write(&first, workspace)?;
    // A writer that has committed meanwhile found nothing to update. Later ones do it themselves.
    let second = consolidated(group, &file, document)?;
    (second != first).then(|| file.write(&second, workspace)).transpose()?;
    marker.remove_file()
}

/// Returns the file that holds the consolidated metadata of `group`, if any, and its contents.
fn read_consolidated(group: &Location) -> Result<Option<(Location, Attributes)>> {
    let (v3_file, v2_file) = (group.join("zarr.json"), group.join(V2_FILE));
    let has_copies =
        |document: &Attributes| document.get(V3_KEY).is_some_and(|it| it["metadata"].is_object());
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
        Err(error) if error.lacks_right() => Ok(false),
        found => Ok(if_usable(found)? == Some(true)),
    };
    Ok(location.each(&["zarr.json", ".zgroup"], has)?.contains(&true))
}

/// Collects the entries for Zarr v3, which are flat, keyed by node path, and exclude the root.
fn collect_v3(group: &Location) -> Result<Attributes> {
    let files = collect(group, "", &["zarr.json"])?;
    let flattened = |(file, mut document): (String, Value)| {
        if document["node_type"] == "group" {
            document[V3_KEY] = json!({"kind": "inline", "must_understand": false, "metadata": {}});
        }
        Some((file.strip_suffix("/zarr.json")?.to_owned(), document))
    };
    Ok(files.into_iter().filter_map(flattened).collect())
}

/// Returns the metadata files of the node at `prefix` and of its descendants, keyed by path.
fn collect(root: &Location, prefix: &str, names: &[&str]) -> Result<Attributes> {
    let (mut files, mut has_children) = (Attributes::new(), false);
    for name in names {
        let path = format!("{prefix}{name}");
        if let Some(document) = read_json(&root.join(&path))? {
            has_children |=
                *name == ".zgroup" || document.get("node_type").is_some_and(|kind| kind == "group");
            files.insert(path, document.into());
        }
    }
    let folder = root.join(prefix);
    let mut children = if has_children { folder.list()? } else { Vec::new() };
    children.retain(|name| !DOCUMENTS.contains(&name.as_str()) && !is_ignored(name));
    let below = |child: &String| collect(root, &format!("{prefix}{child}/"), names);
    let children = folder.filter_by_kind(EntryKind::Folder, children)?;
    // Only the top two levels, a plate's rows and wells, are worth their threads.
    let found = match prefix.matches('/').count() {
        0 | 1 => folder.each(&children, below)?,
        _ => children.iter().map(below).collect::<Result<_>>()?,
    };
    files.extend(found.into_iter().flatten());
    Ok(files)
}

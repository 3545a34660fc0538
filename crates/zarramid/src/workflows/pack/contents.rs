//! What a store that is to be packed, or has been, is and holds.

use crate::base::{Error, ErrorKind, Monitor, Result};
use crate::storage::{DOCUMENTS, EntryKind, FileStamp, Location, PRIVATE_FOLDER, is_ignored};
use crate::zarr::{
    LAYOUT, MANIFEST, Node, Plate, StoredArray, ZarrFormat, check_complete, is_image, is_plate, namespace,
    open_node, series_paths,
};

/// A link that leads back up would never end.
const MAX_DEPTH: usize = 64;

/// Whether `store` can be packed as it is.
pub(crate) fn is_packable(store: &Location) -> Result<bool> {
    Ok(root(store)?.is_some())
}

pub(super) fn root(store: &Location) -> Result<Option<Node>> {
    let node = if store.kind()? == Some(EntryKind::Folder) { open_node(store)? } else { None };
    let has_version =
        |node: &Node| node.format == ZarrFormat::V3 && namespace(&node.attributes).contains_key("version");
    Ok(node.filter(|node| has_version(node) && kind_of(node).is_some()))
}

pub(super) fn kind_of(node: &Node) -> Option<&'static str> {
    let kinds = [
        (is_plate(node), "a plate"),
        (is_image(node), "an image"),
        (namespace(&node.attributes).contains_key(LAYOUT), "several series"),
    ];
    kinds.into_iter().find_map(|(is_it, kind)| is_it.then_some(kind))
}

pub(super) fn is_document(path: &str) -> bool {
    DOCUMENTS.contains(&path.rsplit('/').next().unwrap_or(path))
}

/// Refuses a plate or a group of series that lacks an image which it lists.
pub(super) fn check_members(root: &Node) -> Result<()> {
    let images = match Plate::find(&root.location)? {
        Some(plate) => plate.all_images()?.iter().map(Location::new).collect::<Result<Vec<_>>>()?,
        None => series_paths(root)?
            .iter()
            .flatten()
            .map(|path| root.location.descend(path))
            .collect::<Result<_>>()?,
    };
    images.iter().try_for_each(|image| Node::read(image)?.map(drop).ok_or_else(|| Error::absent(image)))
}

/// Refuses a store, which has these `files`, if one of its arrays has lost some.
pub(super) fn check_arrays(
    store: &Location,
    files: &[(String, FileStamp)],
    monitor: &mut dyn Monitor,
) -> Result<()> {
    for folder in files.iter().filter_map(|(path, _)| path.strip_suffix("/zarr.json")) {
        monitor.listen()?;
        let node = Node::read(&store.join(folder))?
            .filter(|node| node.is_array && node.attributes.contains_key(MANIFEST));
        node.map(StoredArray::new).transpose()?.map_or(Ok(()), |array| check_complete(&array, || Ok(())))?;
    }
    Ok(())
}

/// All files below `folder`, by their names after `prefix`.
pub(super) fn list(
    folder: &Location,
    prefix: &str,
    depth: usize,
    monitor: &mut dyn Monitor,
) -> Result<Vec<(String, FileStamp)>> {
    monitor.listen()?;
    if depth > MAX_DEPTH {
        return Err(Error::format(folder, "it is nested too deep to be packed. Look for a link that loops"));
    }
    let mut files = Vec::new();
    for name in folder.list()? {
        let (entry, path) = (folder.join(&name), format!("{prefix}{name}"));
        if name == PRIVATE_FOLDER && !entry.list()?.is_empty() {
            let problem = "a write is under way here, or was cut short. Finish it, or run verify with repair";
            return Err(Error::new(ErrorKind::Incomplete, problem).at(folder));
        }
        match entry.kind()? {
            _ if is_ignored(&name) => {}
            Some(EntryKind::Folder) => files.extend(list(&entry, &format!("{path}/"), depth + 1, monitor)?),
            _ => files.push((path, entry.stamp()?.ok_or_else(|| Error::absent(&entry))?)),
        }
    }
    Ok(files)
}

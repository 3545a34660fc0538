//! Lists and checks the contents of a store, before or after packing.

use crate::base::{Error, ErrorKind, Monitor, Result};
use crate::storage::{DOCUMENTS, EntryKind, FileStamp, Location, PRIVATE_FOLDER, is_ignored};
use crate::zarr::{
    LAYOUT, MANIFEST, Node, Plate, StoredArray, ZarrFormat, check_complete, is_image, is_plate, namespace,
    open_node, series_paths,
};

/// Stops the listing if a symbolic link forms a loop.
const MAX_DEPTH: usize = 64;

/// Returns whether `store` can be packed without conversion.
pub(crate) fn is_packable(store: &Location) -> Result<bool> {
    Ok(packable_root(store)?.is_some())
}

/// Returns the root node, if `store` is an image, plate or group of series of version 0.5 or later.
pub(super) fn packable_root(store: &Location) -> Result<Option<Node>> {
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

/// Checks that every image listed by a plate or a group of series exists.
pub(super) fn check_members(root: &Node) -> Result<()> {
    let images = match Plate::find(&root.location)? {
        Some(plate) => plate.all_images()?.iter().map(Location::new).collect::<Result<Vec<_>>>()?,
        None => series_paths(root)?
            .iter()
            .flatten()
            .map(|path| root.location.descend(path))
            .collect::<Result<_>>()?,
    };
    images.iter().try_for_each(|image| Node::read(image)?.map(drop).ok_or_else(|| Error::not_found(image)))
}

/// Checks that no array among the store's `files` has lost chunks.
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

/// Lists the files below `folder` recursively, with `prefix` before each relative path.
pub(super) fn list_files(
    folder: &Location,
    prefix: &str,
    depth: usize,
    monitor: &mut dyn Monitor,
) -> Result<Vec<(String, FileStamp)>> {
    monitor.listen()?;
    if depth > MAX_DEPTH {
        let problem = "folders are nested too deeply to be packed. Look for a link that loops";
        return Err(Error::format(folder, problem));
    }
    let mut files = Vec::new();
    for name in folder.list()? {
        let (entry, path) = (folder.join(&name), format!("{prefix}{name}"));
        if name == PRIVATE_FOLDER && !entry.list()?.is_empty() {
            let problem = "a write is running here, or was interrupted. Finish it, or run verify with repair";
            return Err(Error::new(ErrorKind::Incomplete, problem).at(folder));
        }
        match entry.kind()? {
            _ if is_ignored(&name) => {}
            Some(EntryKind::Folder) => {
                files.extend(list_files(&entry, &format!("{path}/"), depth + 1, monitor)?)
            }
            _ => files.push((path, entry.stamp()?.ok_or_else(|| Error::not_found(&entry))?)),
        }
    }
    Ok(files)
}

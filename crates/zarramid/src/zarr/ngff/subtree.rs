//! Copying the nodes and files that a store holds besides the converted pixels, into any NGFF version.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::coordinates::listed_axes;
use super::migrate::attributes_in_version;
use super::stored::normalize_node_path;
use super::version::{Version, namespace};
use crate::base::{Error, ErrorKind, Result, Workers, if_usable};
use crate::storage::{DOCUMENTS, EntryKind, Location, PRIVATE_FOLDER, is_ignored};
use crate::zarr::array::{check_convertible, convert_array, copy_file, copy_files};
use crate::zarr::node::{Document, Group, Node, write_documents};

/// Guards against symbolic links that form a loop.
const MAX_DEPTH: usize = 32;
/// A file above this size that is newer than its copy counts as changed, without being compared.
const MAX_COMPARED_BYTES: u64 = 64 << 20;
/// How many files are collected to be copied together.
const COPY_BATCH: usize = 64;

/// A file, or a folder with all its contents.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Subtree {
    pub from: Location,
    /// The path within the destination.
    pub to: String,
    /// Whether to copy only the group's own metadata, without its children.
    pub is_shallow: bool,
    /// The axis names of arrays that an enclosing group lists as levels, by path.
    names: HashMap<PathBuf, Vec<String>>,
}

/// Returns everything in the group `root` except its own metadata and the `taken` paths.
pub(crate) fn subtrees(root: &Node, taken: &[String]) -> Result<Vec<Subtree>> {
    let (names, mut found) = (axis_names(root), Vec::new());
    if root.location.may_list() {
        found = collect(&root.location, "", taken)?;
    } else {
        // Without a listing, only the levels in the metadata can be found.
        let listed = level_paths(root).map(|(path, _)| path).filter(|path| !taken.contains(path));
        for path in listed {
            let from = root.location.descend(&path)?;
            let is_new = found.iter().all(|other: &Subtree| other.to != path);
            found.extend(Node::read(&from)?.filter(|_| is_new).map(|_| Subtree::new(from, path)));
        }
    }
    for subtree in &mut found {
        let within = names.iter().filter(|(array, _)| array.starts_with(subtree.from.path()));
        subtree.names = within.map(|(array, names)| (array.clone(), names.clone())).collect();
    }
    Ok(found)
}

fn collect(folder: &Location, prefix: &str, taken: &[String]) -> Result<Vec<Subtree>> {
    let mut names = folder.list()?;
    names.retain(|name| !DOCUMENTS.contains(&name.as_str()) && !is_ignored(name));
    names.retain(|name| !taken.contains(&format!("{prefix}{name}")));
    let within = |name: &String| {
        let (from, path) = (folder.join(name), format!("{prefix}{name}"));
        if !taken.iter().any(|taken| Path::new(taken).starts_with(&path)) {
            return Ok(vec![Subtree::new(from, path)]);
        }
        let mut found = collect(&from, &format!("{path}/"), taken)?;
        if Node::read_unless_emptied(&from)?.is_some_and(|it| !found.is_empty() || !it.attributes.is_empty())
        {
            found.push(Subtree { is_shallow: true, ..Subtree::new(from, path) });
        }
        Ok(found)
    };
    Ok(folder.each(&names, within)?.concat())
}

/// Returns the path of each level of `group`, with the `multiscales` entry that lists it.
fn level_paths(group: &Node) -> impl Iterator<Item = (String, &Value)> {
    let entries =
        namespace(&group.attributes).get("multiscales").and_then(Value::as_array).into_iter().flatten();
    entries.flat_map(|entry| {
        let datasets = entry["datasets"].as_array().into_iter().flatten();
        datasets.filter_map(move |dataset| Some((normalize_node_path(dataset["path"].as_str()?), entry)))
    })
}

fn axis_names(group: &Node) -> HashMap<PathBuf, Vec<String>> {
    let named = |(path, entry): (String, &Value)| {
        let names = listed_axes(entry)?.iter().map(|axis| axis["name"].as_str().map(String::from));
        Some((group.location.join(&path).path().into(), names.collect::<Option<_>>()?))
    };
    level_paths(group).filter_map(named).collect()
}

/// Converts the metadata of `group` to `version`. Returns `None` if its files can be copied unchanged.
fn converted_group(group: &Node, version: Version) -> Option<Vec<Document>> {
    let attributes = attributes_in_version(group, version);
    (attributes.is_some() || group.format != version.format()).then(|| {
        let mut new = Group::based_on(None, version.format());
        new.extend_metadata(group);
        new.attributes = attributes.unwrap_or_else(|| group.attributes.clone());
        new.documents()
    })
}

enum SubtreeItem<'a> {
    File(&'a Location),
    /// A group whose metadata has to be rewritten.
    Group(Vec<Document>),
    /// An array that has to be rewritten, and the names of its axes.
    Array(&'a Node, Option<&'a [String]>),
}

struct SubtreeWalk<'a> {
    version: Version,
    names: HashMap<PathBuf, Vec<String>>,
    /// Whether to visit the files of arrays that need no rewriting.
    enters_arrays: bool,
    visit: &'a mut dyn FnMut(&str, SubtreeItem) -> Result<()>,
}

impl SubtreeWalk<'_> {
    fn enter(&mut self, from: &Location, kind: Option<EntryKind>, path: &str, depth: usize) -> Result<()> {
        match kind {
            Some(EntryKind::Folder) if depth > MAX_DEPTH => {
                return Err(Error::format(
                    from,
                    "this folder is nested too deep to be copied. Look for a link that loops",
                ));
            }
            Some(EntryKind::Folder) => {}
            Some(EntryKind::File) => return (self.visit)(path, SubtreeItem::File(from)),
            None => return Err(Error::format(from, "this link leads nowhere. Remove it")),
        }
        // A file that has a metadata file's name but can't be parsed is copied like any other.
        let (node, private) = (if_usable(Node::read(from))?.flatten(), from.join(PRIVATE_FOLDER));
        if let Some(node) = node.as_ref().filter(|node| node.is_array) {
            if node.format != self.version.format() || !from.may_list() {
                return (self.visit)(
                    path,
                    SubtreeItem::Array(node, self.names.get(from.path()).map(Vec::as_slice)),
                );
            }
            if !self.enters_arrays {
                return Ok(());
            }
        }
        let mut names = from.list()?;
        if names.iter().any(|name| name == PRIVATE_FOLDER) {
            if private.join("intent.json").exists()? {
                let problem = "a commit here is under way, or was cut short. Wait, or run verify with repair";
                return Err(Error::new(ErrorKind::Incomplete, problem).at(from));
            }
            // Skip the private folder, and everything else too if the node's first write never finished.
            let is_unfinished = node.is_none() && private.join("journal.json").exists()?;
            names.retain(|name| name != PRIVATE_FOLDER && !is_unfinished);
        }
        let group = node.filter(|node| !node.is_array);
        self.names.extend(group.iter().flat_map(axis_names));
        let documents = group.and_then(|group| converted_group(&group, self.version));
        names.retain(|name| {
            documents.is_none() || !DOCUMENTS.contains(&name.as_str()) && name != ".zmetadata"
        });
        // Copy a node's metadata last, so that a partial copy doesn't look complete.
        names.sort_by_key(|name| DOCUMENTS.iter().position(|document| document == name));
        for (name, kind) in names.iter().zip(from.each(&names, |name| from.join(name).kind())?) {
            self.enter(&from.join(name), kind, &normalize_node_path(&format!("{path}/{name}")), depth + 1)?;
        }
        documents.map_or(Ok(()), |documents| (self.visit)(path, SubtreeItem::Group(documents)))
    }
}

impl Subtree {
    pub fn new(from: Location, to: String) -> Self {
        Self { from, to, is_shallow: false, names: HashMap::new() }
    }

    /// Returns the metadata of the subtree's top group, converted to `version`.
    pub fn documents(&self, version: Version) -> Result<Vec<Document>> {
        let in_version = |group: Node| {
            converted_group(&group, version)
                .unwrap_or_else(|| Group::based_on(Some(&group), group.format).documents())
        };
        Ok(Node::read(&self.from)?.map(in_version).unwrap_or_default())
    }

    fn walk(
        &self,
        version: Version,
        enters_arrays: bool,
        visit: &mut dyn FnMut(&str, SubtreeItem) -> Result<()>,
    ) -> Result<()> {
        let mut walk = SubtreeWalk { version, names: self.names.clone(), enters_arrays, visit };
        walk.enter(&self.from, self.from.kind()?, "", 0)
    }

    /// Checks from the metadata that a copy into `version` is possible. Returns whether it converts anything.
    pub fn check(&self, version: Version) -> Result<bool> {
        if self.is_shallow {
            return Ok(
                Node::read(&self.from)?.is_some_and(|group| converted_group(&group, version).is_some())
            );
        }
        let mut changes = false;
        self.walk(version, false, &mut |_, item| {
            changes |= !matches!(item, SubtreeItem::File(_));
            if let SubtreeItem::Array(node, _) = item { check_convertible(node) } else { Ok(()) }
        })?;
        Ok(changes)
    }

    /// Returns a file or node that is missing from the copy at `place`, or has changed since it was copied.
    pub fn outdated_in(
        &self,
        place: &Location,
        version: Version,
        workers: &Workers,
    ) -> Result<Option<Location>> {
        let is_current = |from: &Location, to: &Location| -> Result<bool> {
            let (Some(source), Some(copy)) = (from.stamp()?, to.stamp()?) else { return Ok(false) };
            // A copy that was edited afterwards is newer than its source, and counts as current.
            let is_older = source.modified <= copy.modified && (copy.len > 0 || source.len == 0);
            Ok(is_older
                || source.len == copy.len && source.len <= MAX_COMPARED_BYTES && from.read()? == to.read()?)
        };
        let mut found = None;
        let mut visit = |path: &str, item: SubtreeItem| {
            workers.check()?;
            let to = &place.join(path);
            match item {
                _ if found.is_some() => {}
                SubtreeItem::File(from) => found = (!is_current(from, to)?).then(|| from.clone()),
                _ => found = Node::read(to)?.is_none().then(|| self.from.join(path)),
            }
            Ok(())
        };
        (!self.is_shallow).then(|| self.walk(version, true, &mut visit)).transpose()?;
        Ok(found)
    }

    /// Copies the subtree to the unused `place`, and converts nodes of another version.
    pub fn copy(
        &self,
        place: &Location,
        version: Version,
        workspace: &Location,
        workers: &Workers,
    ) -> Result<()> {
        if self.is_shallow {
            return write_documents(place, &self.documents(version)?, workspace);
        }
        let mut files = Vec::new();
        self.walk(version, true, &mut |path, item| {
            let to = &place.join(path);
            workers.check()?;
            let is_plain = matches!(item, SubtreeItem::File(_)) && !DOCUMENTS.contains(&to.name().as_str());
            if !is_plain || files.len() == COPY_BATCH {
                copy_files(&std::mem::take(&mut files), workspace, workers)?;
            }
            match item {
                SubtreeItem::File(from) if is_plain => files.push((from.clone(), to.clone())),
                SubtreeItem::File(from) => copy_file(from, to, workspace, workers)?,
                SubtreeItem::Group(documents) => write_documents(to, &documents, workspace)?,
                SubtreeItem::Array(node, names) => {
                    convert_array(node, names, (to, version.format()), workspace, workers)?
                }
            }
            Ok(())
        })?;
        copy_files(&files, workspace, workers)
    }
}

//! Copying what a store holds besides the pixels that we convert: any nodes and files, into any version.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::coordinates::listed_axes;
use super::migrate::attributes_in_version;
use super::stored::plain_path;
use super::version::{Version, namespace};
use crate::base::{Error, ErrorKind, Result, Workers, if_usable};
use crate::storage::{DOCUMENTS, EntryKind, Location, PRIVATE_FOLDER, is_ignored};
use crate::zarr::array::{check_convertible, convert_array, copy_file};
use crate::zarr::node::{Document, Group, Node, write_documents};

/// A link that leads back up would never end.
const MAX_DEPTH: usize = 32;
/// A larger file that is newer than its copy is taken for changed, unread.
const MOST_COMPARED: u64 = 64 << 20;

/// A file, or a folder with all that is in it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Subtree {
    pub from: Location,
    /// Its path within the destination.
    pub to: String,
    /// Whether it is only a group's own metadata.
    pub is_shallow: bool,
    /// The names of the axes of arrays that a group above lists as levels.
    names: HashMap<PathBuf, Vec<String>>,
}

/// All that the group `root` holds besides its own metadata and the `taken` paths.
pub(crate) fn subtrees(root: &Node, taken: &[String]) -> Result<Vec<Subtree>> {
    let (names, mut found) = (axis_names(root), Vec::new());
    if root.location.can_list() {
        collect(&root.location, "", taken, &mut found)?;
    } else {
        // On a web server, only what the metadata names can be found.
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

fn collect(folder: &Location, prefix: &str, taken: &[String], found: &mut Vec<Subtree>) -> Result<()> {
    for name in folder.list()?.iter().filter(|name| !DOCUMENTS.contains(&name.as_str()) && !is_ignored(name))
    {
        let (from, path) = (folder.join(name), format!("{prefix}{name}"));
        if taken.contains(&path) {
            continue;
        }
        if !taken.iter().any(|taken| Path::new(taken).starts_with(&path)) {
            found.push(Subtree::new(from, path));
            continue;
        }
        let before = found.len();
        collect(&from, &format!("{path}/"), taken, found)?;
        if Node::read_unless_emptied(&from)?
            .is_some_and(|it| found.len() > before || !it.attributes.is_empty())
        {
            found.push(Subtree { is_shallow: true, ..Subtree::new(from, path) });
        }
    }
    Ok(())
}

/// The path of each array that a `multiscales` entry of `group` lists, with that entry.
fn level_paths(group: &Node) -> impl Iterator<Item = (String, &Value)> {
    let entries =
        namespace(&group.attributes).get("multiscales").and_then(Value::as_array).into_iter().flatten();
    entries.flat_map(|entry| {
        let datasets = entry["datasets"].as_array().into_iter().flatten();
        datasets.filter_map(move |dataset| Some((plain_path(dataset["path"].as_str()?), entry)))
    })
}

fn axis_names(group: &Node) -> HashMap<PathBuf, Vec<String>> {
    let named = |(path, entry): (String, &Value)| {
        let names = listed_axes(entry)?.iter().map(|axis| axis["name"].as_str().map(String::from));
        Some((group.location.join(&path).path().into(), names.collect::<Option<_>>()?))
    };
    level_paths(group).filter_map(named).collect()
}

/// The metadata of `group` in `version`; `None` if its files serve as they are.
fn converted_group(group: &Node, version: Version) -> Option<Vec<Document>> {
    let attributes = attributes_in_version(group, version);
    (attributes.is_some() || group.format != version.format()).then(|| {
        let mut new = Group::continuing(None, version.format());
        new.extend_metadata(group);
        new.attributes = attributes.unwrap_or_else(|| group.attributes.clone());
        new.documents()
    })
}

/// What a walk finds, and its path within the subtree.
enum SubtreeStep<'a> {
    File(&'a Location),
    /// A group whose metadata has to be written anew.
    Group(Vec<Document>),
    /// An array that has to be written anew, and the names of its axes.
    Array(&'a Node, Option<&'a [String]>),
}

struct SubtreeWalk<'a> {
    version: Version,
    names: HashMap<PathBuf, Vec<String>>,
    /// Whether the files of an array that stays as it is are of interest.
    enters_arrays: bool,
    visit: &'a mut dyn FnMut(&str, SubtreeStep) -> Result<()>,
}

impl SubtreeWalk<'_> {
    fn enter(&mut self, from: &Location, path: &str, depth: usize) -> Result<()> {
        match from.kind()? {
            Some(EntryKind::Folder) if depth > MAX_DEPTH => {
                return Err(Error::format(
                    from,
                    "it is nested too deep to be copied. Look for a link that loops",
                ));
            }
            Some(EntryKind::Folder) => {}
            Some(EntryKind::File) => return (self.visit)(path, SubtreeStep::File(from)),
            None => return Err(Error::format(from, "it is a link that leads nowhere. Remove it")),
        }
        // A file that is no metadata, whatever its name, is copied like any other.
        let (node, private) = (if_usable(Node::read(from))?.flatten(), from.join(PRIVATE_FOLDER));
        if let Some(node) = node.as_ref().filter(|node| node.is_array) {
            if node.format != self.version.format() || !from.can_list() {
                return (self.visit)(
                    path,
                    SubtreeStep::Array(node, self.names.get(from.path()).map(Vec::as_slice)),
                );
            }
            if !self.enters_arrays {
                return Ok(());
            }
        }
        let mut names = from.list()?;
        if names.iter().any(|name| name == PRIVATE_FOLDER) {
            if private.join("intent.json").exists()? {
                let problem = "its commit is under way, or was cut short. Wait, or run verify with repair";
                return Err(Error::new(ErrorKind::Incomplete, problem).at(from));
            }
            // A write that has never finished is nothing yet.
            names.retain(|name| {
                name != PRIVATE_FOLDER
                    && (node.is_some() || !private.join("journal.json").exists().unwrap_or(true))
            });
        }
        let group = node.filter(|node| !node.is_array);
        self.names.extend(group.iter().flat_map(axis_names));
        let documents = group.and_then(|group| converted_group(&group, self.version));
        names.retain(|name| {
            documents.is_none() || !DOCUMENTS.contains(&name.as_str()) && name != ".zmetadata"
        });
        // A node's metadata comes last.
        names.sort_by_key(|name| DOCUMENTS.iter().position(|document| document == name));
        for name in names {
            self.enter(&from.join(&name), &plain_path(&format!("{path}/{name}")), depth + 1)?;
        }
        documents.map_or(Ok(()), |documents| (self.visit)(path, SubtreeStep::Group(documents)))
    }
}

impl Subtree {
    pub fn new(from: Location, to: String) -> Self {
        Self { from, to, is_shallow: false, names: HashMap::new() }
    }

    /// The metadata of the group at its top, in `version`.
    pub fn documents(&self, version: Version) -> Result<Vec<Document>> {
        let in_version = |group: Node| {
            converted_group(&group, version)
                .unwrap_or_else(|| Group::continuing(Some(&group), group.format).documents())
        };
        Ok(Node::read(&self.from)?.map(in_version).unwrap_or_default())
    }

    fn walk(
        &self,
        version: Version,
        enters_arrays: bool,
        visit: &mut dyn FnMut(&str, SubtreeStep) -> Result<()>,
    ) -> Result<()> {
        SubtreeWalk { version, names: self.names.clone(), enters_arrays, visit }.enter(&self.from, "", 0)
    }

    /// Refuses what can't be copied into `version`, going by the metadata, and says whether any of it then changes.
    pub fn check(&self, version: Version) -> Result<bool> {
        if self.is_shallow {
            return Ok(
                Node::read(&self.from)?.is_some_and(|group| converted_group(&group, version).is_some())
            );
        }
        let mut changes = false;
        self.walk(version, false, &mut |_, step| {
            changes |= !matches!(step, SubtreeStep::File(_));
            if let SubtreeStep::Array(node, _) = step { check_convertible(node) } else { Ok(()) }
        })?;
        Ok(changes)
    }

    /// A file or node of it that its copy at `place` lacks, or that has changed since that was made.
    pub fn outdated_in(
        &self,
        place: &Location,
        version: Version,
        workers: &Workers,
    ) -> Result<Option<Location>> {
        let is_current = |from: &Location, to: &Location| -> Result<bool> {
            let (Some(own), Some(copy)) = (from.stamp()?, to.stamp()?) else { return Ok(false) };
            // The copy itself may have been edited since, which leaves it the newer one.
            let is_older = own.modified <= copy.modified && (copy.len > 0 || own.len == 0);
            Ok(is_older || own.len == copy.len && own.len <= MOST_COMPARED && from.read()? == to.read()?)
        };
        let mut found = None;
        let mut visit = |path: &str, step: SubtreeStep| {
            workers.check()?;
            let to = &place.join(path);
            match step {
                _ if found.is_some() => {}
                SubtreeStep::File(from) => found = (!is_current(from, to)?).then(|| from.clone()),
                _ => found = Node::read(to)?.is_none().then(|| self.from.join(path)),
            }
            Ok(())
        };
        (!self.is_shallow).then(|| self.walk(version, true, &mut visit)).transpose()?;
        Ok(found)
    }

    /// Copies it to `place`, where nothing is yet. Nodes of another version are written anew, with the same contents.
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
        self.walk(version, true, &mut |path, step| {
            let to = &place.join(path);
            workers.check()?;
            match step {
                SubtreeStep::File(from) => copy_file(from, to, workspace, workers),
                SubtreeStep::Group(documents) => write_documents(to, &documents, workspace),
                SubtreeStep::Array(node, names) => {
                    convert_array(node, names, (to, version.format()), workspace, workers)
                }
            }
        })
    }
}

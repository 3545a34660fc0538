//! Checks whether a write may use its destination, and lists what it replaces there.

use super::planned::Planned;
use crate::base::{Error, ErrorKind, Result};
use crate::pyramid::options::Options;
use crate::storage::{DOCUMENTS, FileStamp, Location, busy_error, is_ignored};
use crate::zarr::{
    ExistingNode, Intent, Journal, Node, StoredImage, WriteState, WrittenEntries, ZarrFormat, is_numbered,
    join_path, namespace, normalize_node_path,
};

/// A destination that the write is allowed to use.
pub(super) struct Destination {
    pub location: Location,
    pub existing: ExistingNode,
}

pub(super) fn exists_error(location: &Location, problem: &str) -> Error {
    Error::new(ErrorKind::Exists, problem).at(location)
}

impl Destination {
    pub fn claim(location: &Location, is_array: bool, options: &Options) -> Result<Self> {
        let existing = ExistingNode::of(location)?;
        let (what, is_replaceable) = match &existing {
            ExistingNode::Vacant(_) => return Ok(Self { location: location.clone(), existing }),
            ExistingNode::Unfinished(_) => ("an unfinished write", true),
            ExistingNode::Image(_) => ("an image", !is_array),
            ExistingNode::Array(_) => ("a Zarr array", is_array),
            ExistingNode::Other(what) => (*what, false),
        };
        // A resume is compared with the existing node later, once the whole plan is known.
        let remedy = match (is_replaceable, options.write.overwrite || options.write.resume.is_some()) {
            (true, true) => return Ok(Self { location: location.clone(), existing }),
            _ if WriteState::of(location)?.is_some_and(WriteState::is_locked) => {
                return Err(busy_error(location));
            }
            (true, false) if matches!(existing, ExistingNode::Unfinished(_)) => {
                "Finish it with resume=True (--resume), or start afresh with overwrite"
            }
            (true, false) => "Choose another path, or replace it with overwrite",
            (false, _) => {
                "Overwrite replaces only its own kind, so choose another path, or remove it yourself"
            }
        };
        Err(exists_error(location, &format!("{what} is already there. {remedy}")))
    }

    pub fn replaced(&self) -> Option<&Node> {
        match &self.existing {
            ExistingNode::Image(node) | ExistingNode::Array(node) => Some(node),
            _ => None,
        }
    }

    /// Starts a plan without outputs, which creates `written` and retires the node's old metadata and pixels.
    pub fn begin<'a>(
        &self,
        written: WrittenEntries,
        format: ZarrFormat,
        options: &Options,
    ) -> Result<Planned<'a>> {
        let mut retire = Vec::new();
        if let Some(node) = self.existing.node() {
            retire = documents_of("");
            if node.format != format {
                retire.push(".zmetadata".into());
            }
        }
        match &self.existing {
            // A resume only reads a finished image. `check_levels_replaceable` runs if it must rewrite it.
            ExistingNode::Image(node) if !options.write.overwrite => {
                retire.extend(inside(&self.location, &level_paths(node)))
            }
            ExistingNode::Image(node) => retire.extend(level_folders(&self.location, &level_paths(node))?),
            ExistingNode::Array(_) => retire.extend(WrittenEntries::Chunks.entries(&self.location)?),
            _ => {}
        }
        let staged = self.replaced().is_some();
        let intent = Intent { retire, sync: staged || options.write.sync, ..Intent::default() };
        let inherited = self.existing.node().map(|node| node.attributes.clone()).unwrap_or_default();
        Ok(Planned::new(inherited, Journal::new(staged, written), intent))
    }
}

/// Checks that replacing the levels of the image at `location` would delete no other files.
pub(crate) fn check_levels_replaceable(location: &Location) -> Result<()> {
    match ExistingNode::of(location)? {
        ExistingNode::Image(node) => level_folders(location, &level_paths(&node)).map(drop),
        _ => Ok(()),
    }
}

/// Returns file stamps that change whenever the pixels at `location` are replaced; empty if there are none.
pub(crate) fn pixel_stamps(location: &Location) -> Result<Vec<FileStamp>> {
    let arrays = match ExistingNode::of(location)? {
        ExistingNode::Image(node) => {
            level_paths(&node).iter().filter_map(|path| location.descend(path).ok()).collect()
        }
        ExistingNode::Array(_) => vec![location.clone()],
        _ => Vec::new(),
    };
    let documents = Vec::from_iter(arrays.iter().flat_map(|array| DOCUMENTS.map(|name| array.join(name))));
    Ok(location.each(&documents, Location::stamp)?.into_iter().flatten().collect())
}

/// Checks that the path of each new level is free, or is retired by the plan.
pub(super) fn check_level_paths_free(location: &Location, planned: &Planned) -> Result<()> {
    let plan = &planned.plan;
    let levels =
        plan.outputs.iter().flat_map(|output| &output.pyramid.levels).filter(|level| level.is_written);
    for level in levels.filter(|_| plan.journal.staged) {
        let is_retired =
            plan.intent.retire.iter().any(|path| std::path::Path::new(&level.path).starts_with(path));
        if !is_retired && location.join(&level.path).exists()? {
            let problem =
                "a new level needs this path, but what is there is not one of the old levels. Move it away";
            return Err(exists_error(&location.join(&level.path), problem));
        }
    }
    Ok(())
}

/// Returns the paths of the metadata files of the node at `path`, in the order in which to remove them.
pub(crate) fn documents_of(path: &str) -> Vec<String> {
    DOCUMENTS.iter().rev().map(|name| join_path(path, name)).collect()
}

/// Returns the paths of an image's own levels, even if the rest of its metadata is invalid.
fn level_paths(image: &Node) -> Vec<String> {
    if let Ok(image) = StoredImage::new(image.clone()) {
        return image.level_paths();
    }
    let datasets =
        namespace(&image.attributes)["multiscales"][0]["datasets"].as_array().into_iter().flatten();
    let paths = datasets.filter_map(|dataset| dataset["path"].as_str()).enumerate();
    paths
        .filter(|&(number, path)| number == 0 || is_numbered(path))
        .map(|(_, path)| normalize_node_path(path))
        .collect()
}

fn inside(image: &Location, paths: &[String]) -> Vec<String> {
    paths.iter().filter(|path| !path.starts_with('.') && image.descend(path).is_ok()).cloned().collect()
}

/// Returns the folders to remove with `levels`: their arrays, or a group that holds nothing else.
pub(super) fn level_folders(image: &Location, levels: &[String]) -> Result<Vec<String>> {
    let levels = inside(image, levels);
    let content = |path: &str| -> Result<Vec<String>> {
        let names = image.join(path).list()?.into_iter();
        Ok(names.filter(|name| !DOCUMENTS.contains(&name.as_str()) && !is_ignored(name)).collect())
    };
    let mut folders = Vec::new();
    for level in &levels {
        if let Some(name) = content(level)?.iter().find(|name| !WrittenEntries::is_chunk(name)) {
            let problem =
                "it is not a chunk, but it is inside a level that would be deleted. Move it elsewhere";
            return Err(exists_error(&image.join(level).join(name), problem));
        }
        let group = level.rsplit_once('/').map_or("", |(group, _)| group);
        let holds_only_levels =
            !group.is_empty() && content(group)?.iter().all(|name| levels.contains(&join_path(group, name)));
        folders.push(if holds_only_levels { group } else { level }.to_owned());
    }
    Ok(folders)
}

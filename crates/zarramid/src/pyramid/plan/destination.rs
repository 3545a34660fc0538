//! Whether a write may take its destination, and what it displaces there.

use super::planned::Planned;
use crate::base::{Error, ErrorKind, Result};
use crate::pyramid::options::Options;
use crate::storage::{DOCUMENTS, FileStamp, Location, busy_error, is_ignored};
use crate::zarr::{
    ExistingNode, Intent, Journal, Node, StoredImage, WriteState, WrittenEntries, ZarrFormat, is_numbered,
    join_path, namespace, plain_path,
};

/// A destination that the write may take.
pub(super) struct Destination {
    pub location: Location,
    pub existing: ExistingNode,
}

pub(super) fn taken(location: &Location, problem: String) -> Error {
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
        // Whether a resume fits what is there can be told only from the whole plan.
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
        Err(taken(location, format!("{what} is already there. {remedy}")))
    }

    /// The node whose pixels are replaced, if any are.
    pub fn replaced(&self) -> Option<&Node> {
        match &self.existing {
            ExistingNode::Image(node) | ExistingNode::Array(node) => Some(node),
            _ => None,
        }
    }

    /// A plan, so far without outputs, that makes `written` and displaces the node's own metadata and pixels.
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
            // A resume only looks at a finished image, unless it then asks to replace it.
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

/// Refuses to replace the levels of the image at `location` if other files would go with them.
pub(crate) fn check_levels_replaceable(location: &Location) -> Result<()> {
    match ExistingNode::of(location)? {
        ExistingNode::Image(node) => level_folders(location, &level_paths(&node)).map(drop),
        _ => Ok(()),
    }
}

/// What changes whenever the pixels at `location` are replaced; empty if there are none.
pub(crate) fn generation(location: &Location) -> Result<Vec<FileStamp>> {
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

/// Refuses a plan whose levels would land on something that it doesn't retire.
pub(super) fn check_room(location: &Location, planned: &Planned) -> Result<()> {
    let plan = &planned.plan;
    let levels =
        plan.outputs.iter().flat_map(|output| &output.pyramid.levels).filter(|level| level.is_written);
    for level in levels.filter(|_| plan.journal.staged) {
        let is_retired =
            plan.intent.retire.iter().any(|path| std::path::Path::new(&level.path).starts_with(path));
        if !is_retired && location.join(&level.path).exists()? {
            let problem =
                "a new level needs this path, but what is there is not one of the old levels. Move it away";
            return Err(taken(&location.join(&level.path), problem.into()));
        }
    }
    Ok(())
}

/// The metadata files of the node at `path`, in the order of withdrawal.
pub(crate) fn documents_of(path: &str) -> Vec<String> {
    DOCUMENTS.iter().rev().map(|name| join_path(path, name)).collect()
}

/// The paths of an image's own levels, however broken the rest is.
fn level_paths(image: &Node) -> Vec<String> {
    if let Ok(image) = StoredImage::new(image.clone()) {
        return image.level_paths();
    }
    let datasets =
        namespace(&image.attributes)["multiscales"][0]["datasets"].as_array().into_iter().flatten();
    let paths = datasets.filter_map(|dataset| dataset["path"].as_str()).enumerate();
    paths
        .filter(|&(number, path)| number == 0 || is_numbered(path))
        .map(|(_, path)| plain_path(path))
        .collect()
}

/// Those of `paths` that stay within `image`.
fn inside(image: &Location, paths: &[String]) -> Vec<String> {
    paths.iter().filter(|path| !path.starts_with('.') && image.descend(path).is_ok()).cloned().collect()
}

/// The folders that go with these `levels` of an image: those of their arrays, and groups that hold nothing else.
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
                "it is not a chunk, and would be deleted along with the level that it is in. Move it away";
            return Err(taken(&image.join(level).join(name), problem.into()));
        }
        let group = level.rsplit_once('/').map_or("", |(group, _)| group);
        let holds_only_levels =
            !group.is_empty() && content(group)?.iter().all(|name| levels.contains(&join_path(group, name)));
        folders.push(if holds_only_levels { group } else { level }.to_owned());
    }
    Ok(folders)
}

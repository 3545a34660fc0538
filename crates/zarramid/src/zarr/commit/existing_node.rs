//! Finds out what a path holds, before it is opened or written.

use serde_json::json;

use super::journal::{Journal, WrittenEntries};
use super::session::finish_commit_for_reading;
use crate::base::{Error, ErrorKind, Result, if_usable};
use crate::storage::{DOCUMENTS, EntryKind, Location, PrivateDir, is_ignored};
use crate::zarr::ngff::{LABELS, is_image, label_names};
use crate::zarr::node::{Attributes, Node, is_emptied};

pub(crate) enum ExistingNode {
    /// Nothing, an empty folder, or a group that holds at most labels.
    Vacant(Option<Node>),
    /// An unfinished write, with the empty group that it was writing into, if any.
    Unfinished(Option<Node>),
    Image(Node),
    Array(Node),
    /// Something that is never replaced, described for an error message.
    Other(&'static str),
}

impl ExistingNode {
    pub fn of(location: &Location) -> Result<Self> {
        match location.kind()? {
            None => return Ok(Self::Vacant(None)),
            Some(EntryKind::File) => return Ok(Self::Other("a file")),
            Some(EntryKind::Folder) => {}
        }
        // Labels may be written before their image.
        let has_labels = if_usable(label_names(location))?.is_some_and(|names| !names.is_empty());
        let is_content = |name: &String| {
            !(is_ignored(name) || DOCUMENTS.contains(&name.as_str()) || has_labels && name == LABELS)
        };
        let node = match Node::read(location) {
            Err(_) if is_emptied(location) => infer_node(location)?,
            node => node?,
        };
        Ok(match node {
            Some(node) if node.is_array => Self::Array(node),
            Some(node) if is_image(&node) => Self::Image(node),
            group if PrivateDir::of(location).journal().exists()? => Self::Unfinished(group),
            group if !location.list()?.iter().any(is_content) => Self::Vacant(group),
            Some(_) => Self::Other("a Zarr group that is not an image"),
            None => Self::Other("a folder with other files"),
        })
    }

    pub fn node(&self) -> Option<&Node> {
        match self {
            Self::Vacant(group) | Self::Unfinished(group) => group.as_ref(),
            Self::Image(node) | Self::Array(node) => Some(node),
            Self::Other(_) => None,
        }
    }
}

/// Infers the image or array from the other files of a folder whose metadata file is empty.
fn infer_node(location: &Location) -> Result<Option<Node>> {
    let has_document =
        |path: &str| DOCUMENTS.iter().any(|name| location.join(path).join(name).is_file().unwrap_or(false));
    let levels =
        Vec::from_iter((0_usize..).map(|number| number.to_string()).take_while(|path| has_document(path)));
    if levels.is_empty() {
        let is_array = !WrittenEntries::Chunks.entries(location)?.is_empty();
        return is_array.then(|| Node::placeholder(location, true, Attributes::new())).transpose();
    }
    // In a well or a group of series, the numbered folders are images.
    let datasets = Vec::from_iter(levels.iter().map(|path| json!({"path": path})));
    let attributes = Attributes::from_iter([("multiscales".into(), json!([{"datasets": datasets}]))]);
    (!has_document("0/0")).then(|| Node::placeholder(location, false, attributes)).transpose()
}

/// Reads the array or group in a folder, if there is one. Finishes an interrupted commit first.
pub(crate) fn open_node(location: &Location) -> Result<Option<Node>> {
    let pending_commit = if location.can_list() { finish_commit_for_reading(location) } else { Ok(()) };
    let node = Node::read(location)?;
    // A commit removes metadata first and publishes it last, so a node with metadata is complete.
    if node.as_ref().is_some_and(|node| node.is_array || is_image(node)) {
        return Ok(node);
    }
    let incomplete = |problem: String| Err(Error::new(ErrorKind::Incomplete, problem).at(location));
    if !location.can_list() || pending_commit.as_ref().is_err_and(|error| location.may_hide_absence(error)) {
        return Ok(node);
    }
    if let Err(error) = pending_commit {
        if error.kind() == ErrorKind::Exists {
            return incomplete("another process is finishing a write here. Try again when it is done".into());
        }
        return incomplete(format!(
            "its last write was cut short while it was being committed. Open it once with write \
             permission to complete it ({error})"
        ));
    }
    let private = PrivateDir::of(location);
    if !private.journal().exists()? && (node.is_some() || !private.folder.exists()?) {
        return Ok(node);
    }
    let blocks = private.kept_blocks()?.len();
    let position = match Journal::of(location)?.map(|journal| journal.progress(location)).transpose()? {
        Some((0, _)) if blocks > 0 => format!("{blocks} segmented blocks"),
        Some((done, all)) => format!("{}% ({done} of {all} files of level 0)", 100 * done / all.max(1)),
        None => "its start".into(),
    };
    incomplete(match private.is_locked() {
        true => format!("it is still being written, and is at {position}. Wait for the write to finish"),
        false => format!(
            "its write stopped at {position}. Run the write again with resume=True (--resume) to finish \
             it, or with overwrite to start afresh"
        ),
    })
}

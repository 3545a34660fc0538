//! What is at a path: for a reader that wants to open it, and for a writer that wants its place.

use serde_json::json;

use super::journal::{Journal, WrittenEntries};
use super::session::finish_pending_commit;
use crate::base::{Error, ErrorKind, Result};
use crate::storage::{DOCUMENTS, EntryKind, Location, PRIVATE_FOLDER, PrivateDir, is_ignored};
use crate::zarr::ngff::{LABELS, is_image, label_names};
use crate::zarr::node::{Attributes, Node, is_emptied};

pub(crate) enum ExistingNode {
    /// Nothing, an empty folder, or this group, which holds at most labels.
    Vacant(Option<Node>),
    /// A write of ours that never finished, perhaps into this empty group.
    Unfinished(Option<Node>),
    Image(Node),
    Array(Node),
    /// Something that is never replaced, in words.
    Other(&'static str),
}

impl ExistingNode {
    pub fn of(location: &Location) -> Result<Self> {
        match location.kind()? {
            None => return Ok(Self::Vacant(None)),
            Some(EntryKind::File) => return Ok(Self::Other("a file")),
            Some(EntryKind::Folder) => {}
        }
        // Where requests are slow, one listing spares many for a write that has just taken its lock.
        if location.capabilities().concurrency > 1
            && location.can_list()
            && location.list()? == [PRIVATE_FOLDER]
        {
            let is_begun = PrivateDir::of(location).journal().is_file()?;
            return Ok(if is_begun { Self::Unfinished(None) } else { Self::Vacant(None) });
        }
        // Labels may be written before their image.
        let has_labels = label_names(location).is_ok_and(|names| !names.is_empty());
        let is_content = |name: &String| {
            !(is_ignored(name) || DOCUMENTS.contains(&name.as_str()) || has_labels && name == LABELS)
        };
        let node = match Node::read(location) {
            Err(_) if is_emptied(location) => emptied_node(location)?,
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

/// The image or array that a folder with emptied metadata held, going by its other files.
fn emptied_node(location: &Location) -> Result<Option<Node>> {
    let has_document =
        |path: &str| DOCUMENTS.iter().any(|name| location.join(path).join(name).is_file().unwrap_or(false));
    let levels =
        Vec::from_iter((0_usize..).map(|number| number.to_string()).take_while(|path| has_document(path)));
    if levels.is_empty() {
        let is_array = !WrittenEntries::Chunks.entries(location)?.is_empty();
        return is_array.then(|| Node::stand_in(location, true, Attributes::new())).transpose();
    }
    // In a well or a group of series, the numbered folders are images.
    let datasets = Vec::from_iter(levels.iter().map(|path| json!({"path": path})));
    let attributes = Attributes::from_iter([("multiscales".into(), json!([{"datasets": datasets}]))]);
    (!has_document("0/0")).then(|| Node::stand_in(location, false, attributes)).transpose()
}

/// The array or group in a folder, if there is one. A commit that was cut short is finished first.
pub(crate) fn open_node(location: &Location) -> Result<Option<Node>> {
    let settled = if location.can_list() { finish_pending_commit(location) } else { Ok(()) };
    let node = Node::read(location)?;
    // Metadata leaves first and arrives last, so a node that has it is whole, commit or no commit.
    if node.as_ref().is_some_and(|node| node.is_array || is_image(node)) {
        return Ok(node);
    }
    let incomplete = |problem: String| Err(Error::new(ErrorKind::Incomplete, problem).at(location));
    if !location.can_list() {
        return Ok(node);
    }
    if let Err(error) = settled {
        if error.kind() == ErrorKind::Exists {
            return incomplete("its commit is under way. Wait until that has ended".into());
        }
        return incomplete(format!(
            "its last commit was cut short. Open it once with the right to write ({error})"
        ));
    }
    let private = PrivateDir::of(location);
    if !private.journal().exists()? && (node.is_some() || !private.folder.exists()?) {
        return Ok(node);
    }
    let blocks = private.kept_blocks()?.len();
    let reached = match Journal::of(location)?.map(|journal| journal.progress(location)).transpose()? {
        Some((0, _)) if blocks > 0 => format!("{blocks} segmented blocks"),
        Some((done, all)) => format!("{}% ({done} of {all} files of level 0)", 100 * done / all.max(1)),
        None => "its start".into(),
    };
    incomplete(match private.is_locked() {
        true => format!("it is still being written, and is at {reached}. Wait until that has ended"),
        false => format!(
            "its write stopped at {reached}. Run that again with resume=True (--resume) to finish it, or with overwrite to start afresh"
        ),
    })
}

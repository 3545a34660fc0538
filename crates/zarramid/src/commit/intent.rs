//! The commit itself: a series of renames that can be cut short anywhere, and taken up again by anyone.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::journal::load;
use super::private::Private;
use crate::error::Result;
use crate::ngff::{LABELS, Version, with_labels};
use crate::store::{Kind, Location};
use crate::zarr::{DOCUMENTS, Node, refresh_consolidated, to_bytes};

/// How long to wait for someone else's commit, which is only renames.
const PATIENCE: Duration = Duration::from_secs(10);

/// What a commit does besides moving `new/` into the node.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Intent {
    /// The paths within the node to move out first, in order, starting with the metadata.
    pub retire: Vec<String>,
    pub listing: Option<Listing>,
    /// Whether each step must be on disk before the next.
    pub sync: bool,
}

/// Label images to add to their group's list, which others may be adding to as well.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Listing {
    /// The node itself is a label image.
    Itself(Version),
    /// These are written along with the node, which is their image.
    Children(Version, Vec<String>),
}

impl Intent {
    /// Does, or does again, every step; but for removing the private folder.
    pub(super) fn carry_out(&self, private: &Private) -> Result<()> {
        let node = &private.node;
        if !private.incoming().exists()? {
            self.move_out(private)?;
        }
        if let Some(Listing::Children(version, names)) = &self.listing {
            self.move_in(&private.incoming().join(LABELS), &node.join(LABELS))?;
            self.list_labels(&node.join(LABELS), names, *version, None)?;
        }
        self.move_in(&private.incoming(), node)?;
        match (&self.listing, node.parent()) {
            (Some(Listing::Itself(version)), Some(labels)) => {
                self.list_labels(&labels, &[node.name()], *version, Some(node))?
            }
            _ => refresh_consolidated(node, &private.folder)?,
        }
        Ok(())
    }

    /// The first half. Nothing is moved in before it is done, so whatever it finds is old.
    fn move_out(&self, private: &Private) -> Result<()> {
        for (path, retiree) in self.retirees(private) {
            let old = private.node.descend(path)?;
            if old.exists()? {
                old.rename(&retiree)?;
            }
        }
        if self.sync && private.retired().exists()? {
            [&private.retired(), &private.folder, &private.node].into_iter().try_for_each(Location::sync)?;
        }
        private.staged().rename(&private.incoming())?;
        if self.sync { private.folder.sync() } else { Ok(()) }
    }

    /// Undoes a commit that failed in its first half, and says whether it could.
    pub(super) fn take_back(&self, private: &Private) -> Result<bool> {
        if !private.staged().exists()? {
            return Ok(false);
        }
        for (path, retiree) in self.retirees(private).rev() {
            if retiree.exists()? {
                retiree.rename(&private.node.descend(path)?)?;
            }
        }
        private.intent().remove().map(|()| true)
    }

    fn retirees(&self, private: &Private) -> impl DoubleEndedIterator<Item = (&String, Location)> {
        self.retire
            .iter()
            .enumerate()
            .map(|(number, path)| (path, private.retired().join(&number.to_string())))
    }

    /// Merges the folder `from` into `to`. Each node's metadata comes after all that is below it.
    fn move_in(&self, from: &Location, to: &Location) -> Result<()> {
        let mut names = from.list()?;
        names.sort_by_key(|name| DOCUMENTS.iter().position(|document| document == name));
        for name in names {
            let (new, place) = (from.join(&name), to.join(&name));
            if self.sync && DOCUMENTS.contains(&name.as_str()) {
                to.sync()?;
            }
            match (new.kind()?, place.kind()?) {
                (Some(Kind::Folder), Some(Kind::Folder)) => self.move_in(&new, &place)?,
                _ => new.rename(&place)?,
            }
        }
        if self.sync { to.sync() } else { Ok(()) }
    }

    /// Adds `names` to the list, and refreshes what covers `changed`, under the list's lock.
    fn list_labels(
        &self,
        labels: &Location,
        names: &[String],
        version: Version,
        changed: Option<&Location>,
    ) -> Result<()> {
        let locked = Private::of(labels).lock(PATIENCE)?;
        let workspace = &locked.private.folder;
        for (name, document) in with_labels(Node::read(labels)?.as_ref(), names, version).documents() {
            labels.join(name).write(&to_bytes(&document), workspace)?;
            if self.sync {
                [&labels.join(name), labels].into_iter().try_for_each(Location::sync)?;
            }
        }
        changed.map_or(Ok(()), |label| refresh_consolidated(label, workspace))?;
        locked.clear()?;
        locked.release()
    }
}

/// Finishes a commit of `node` that was cut short, or waits for one that is under way.
pub(crate) fn settle(node: &Location) -> Result<()> {
    let private = Private::of(node);
    if !private.intent().exists()? {
        return Ok(());
    }
    let locked = private.lock(PATIENCE)?;
    if let Some(intent) = load::<Intent>(&locked.private.intent())? {
        intent.carry_out(&locked.private)?;
        locked.clear()?;
    }
    locked.release()
}

//! The transaction of a disk: a series of renames, which can be undone until the old files are all out.

use super::interface::{Move, Swap, Transaction};
use super::private_dir::PrivateDir;
use crate::base::Result;
use crate::storage::location::Location;
use crate::storage::names::DOCUMENTS;
use crate::storage::types::EntryKind;
use crate::storage::write::sync_folders;

fn move_if_there(from: &Location, to: &Location) -> Result<()> {
    if from.exists()? { from.rename(to) } else { Ok(()) }
}

pub(super) struct Renames;

impl Transaction for Renames {
    fn record(&self, private: &PrivateDir, swap: Swap, intent: &[u8], workspace: &Location) -> Result<()> {
        // The bytes must be on disk before the file gets its name.
        let draft = workspace.join("intent.draft");
        draft.write(intent, workspace)?;
        if swap.sync {
            draft.sync()?;
        }
        draft.rename(&private.intent())?;
        if swap.sync { sync_folders([&private.intent()], &private.node) } else { Ok(()) }
    }

    /// Nothing is moved in until this is done, so all that it finds in the node is old.
    fn withdraw(&self, private: &PrivateDir, swap: Swap) -> Result<Location> {
        let incoming = private.incoming();
        if incoming.exists()? {
            return Ok(incoming);
        }
        for (path, place) in retired(private, swap) {
            move_if_there(&private.node.descend(path)?, &place)?;
        }
        let moves = moves(private, swap)?;
        moves.iter().try_for_each(|(from, to)| move_if_there(from, to))?;
        if swap.sync && private.retired().exists()? {
            sync_folders(moves.iter().map(|(_, to)| to), &private.staged())?;
            [&private.retired(), &private.folder, &private.node].into_iter().try_for_each(Location::sync)?;
        }
        private.staged().rename(&incoming)?;
        if swap.sync {
            private.folder.sync()?;
        }
        Ok(incoming)
    }

    fn publish(&self, from: &Location, to: &Location, sync: bool) -> Result<()> {
        let mut names = from.list()?;
        names.sort_by_key(|name| DOCUMENTS.iter().position(|document| document == name));
        for name in names {
            let (new, place) = (from.join(&name), to.join(&name));
            if sync && DOCUMENTS.contains(&name.as_str()) {
                to.sync()?;
            }
            match (new.kind()?, place.kind()?) {
                (Some(EntryKind::Folder), Some(EntryKind::Folder)) => self.publish(&new, &place, sync)?,
                _ => new.rename(&place)?,
            }
        }
        if sync { to.sync() } else { Ok(()) }
    }

    fn roll_back(&self, private: &PrivateDir, swap: Swap) -> Result<bool> {
        if !private.staged().exists()? {
            return Ok(false);
        }
        moves(private, swap)?.iter().try_for_each(|(from, to)| move_if_there(to, from))?;
        for (path, place) in retired(private, swap).rev() {
            move_if_there(&place, &private.node.descend(path)?)?;
        }
        private.intent().remove().map(|()| true)
    }
}

/// Each path that is taken out, and where it goes.
fn retired<'a>(
    private: &PrivateDir,
    swap: Swap<'a>,
) -> impl DoubleEndedIterator<Item = (&'a String, Location)> {
    swap.retire.iter().enumerate().map(|(number, path)| (path, private.retired().join(&number.to_string())))
}

/// Where each file that is kept comes from, and where it goes.
fn moves(private: &PrivateDir, swap: Swap) -> Result<Vec<(Location, Location)>> {
    let ends = |Move { retiree, from, to }: &Move| {
        Ok((private.retired().join(&retiree.to_string()).descend(from)?, private.staged().descend(to)?))
    };
    swap.moves.iter().map(ends).collect()
}

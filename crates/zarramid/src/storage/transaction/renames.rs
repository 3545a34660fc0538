//! The transaction for disks: a series of renames, which can be rolled back until all old files are out.

use super::interface::{Move, Swap, Transaction};
use super::private_dir::PrivateDir;
use crate::base::Result;
use crate::storage::location::Location;
use crate::storage::names::DOCUMENTS;
use crate::storage::types::EntryKind;
use crate::storage::write::sync_folders;

fn move_if_exists(from: &Location, to: &Location) -> Result<()> {
    if from.exists()? { from.rename(to) } else { Ok(()) }
}

pub(super) struct RenameTransaction;

impl Transaction for RenameTransaction {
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

    /// No new file is published before this step ends, so everything it finds in the node is old.
    fn retire_old(&self, private: &PrivateDir, swap: Swap) -> Result<Location> {
        let incoming = private.incoming();
        if incoming.exists()? {
            return Ok(incoming);
        }
        for (path, target) in retired(private, swap) {
            move_if_exists(&private.node.descend(path)?, &target)?;
        }
        let moves = moves(private, swap)?;
        moves.iter().try_for_each(|(from, to)| move_if_exists(from, to))?;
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
            let (new, target) = (from.join(&name), to.join(&name));
            if sync && DOCUMENTS.contains(&name.as_str()) {
                to.sync()?;
            }
            match (new.kind()?, target.kind()?) {
                (Some(EntryKind::Folder), Some(EntryKind::Folder)) => self.publish(&new, &target, sync)?,
                _ => new.rename(&target)?,
            }
        }
        if sync { to.sync() } else { Ok(()) }
    }

    fn roll_back(&self, private: &PrivateDir, swap: Swap) -> Result<bool> {
        if !private.staged().exists()? {
            return Ok(false);
        }
        moves(private, swap)?.iter().try_for_each(|(from, to)| move_if_exists(to, from))?;
        for (path, target) in retired(private, swap).rev() {
            move_if_exists(&target, &private.node.descend(path)?)?;
        }
        private.intent().remove().map(|()| true)
    }
}

/// Returns each path to retire, with its destination in `old/`.
fn retired<'a>(
    private: &PrivateDir,
    swap: Swap<'a>,
) -> impl DoubleEndedIterator<Item = (&'a String, Location)> {
    swap.retire.iter().enumerate().map(|(number, path)| (path, private.retired().join(&number.to_string())))
}

/// Returns the source and destination of each file to keep.
fn moves(private: &PrivateDir, swap: Swap) -> Result<Vec<(Location, Location)>> {
    let ends = |Move { retiree, from, to }: &Move| {
        Ok((private.retired().join(&retiree.to_string()).descend(from)?, private.staged().descend(to)?))
    };
    swap.moves.iter().map(ends).collect()
}

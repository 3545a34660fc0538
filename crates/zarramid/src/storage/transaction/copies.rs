//! The transaction for buckets, which can't rename. It deletes the old files and copies the new ones, so it
//! can't be rolled back. `new/` stays complete until the end, so any process can finish the commit.

use std::cmp::Reverse;

use super::interface::{Swap, Transaction};
use super::private_dir::PrivateDir;
use crate::base::Result;
use crate::storage::location::Location;
use crate::storage::names::DOCUMENTS;
use crate::storage::store::ObjectStorage;

/// Returns the sort key of a metadata file in write order (deepest first), or `None` for other files.
fn metadata_order(path: &str) -> Option<(Reverse<usize>, usize)> {
    let name = path.rsplit('/').next()?;
    Some((Reverse(path.matches('/').count()), DOCUMENTS.iter().position(|document| *document == name)?))
}

pub(super) struct CopyTransaction<'a>(pub &'a dyn ObjectStorage);

impl Transaction for CopyTransaction<'_> {
    fn record(&self, private: &PrivateDir, swap: Swap, intent: &[u8], workspace: &Location) -> Result<()> {
        if swap.retire.is_empty() {
            return private.intent().write(intent, workspace);
        }
        // The rename tests our permission to copy and delete, before the commit depends on it.
        let draft = workspace.join("intent.draft");
        draft.write(intent, workspace).and_then(|()| draft.rename(&private.intent()))
    }

    fn retire_old(&self, private: &PrivateDir, swap: Swap) -> Result<Location> {
        let (node, done) = (&private.node, private.incoming());
        if swap.retire.is_empty() || done.is_file()? {
            return Ok(private.staged());
        }
        let (documents, pixels): (Vec<_>, Vec<_>) =
            swap.retire.iter().partition(|path| metadata_order(path).is_some());
        documents.iter().try_for_each(|path| node.descend(path)?.remove())?;
        // Delete metadata first: while it exists, an open handle reads a missing chunk as the fill value.
        node.each(&pixels, |path| {
            let folder = node.descend(path)?;
            self.0
                .remove_below(folder.path(), &|file| metadata_order(file).is_some())
                .map_err(folder.failed("clear it"))
        })?;
        node.each(&pixels, |path| node.descend(path)?.remove())?;
        done.write(&[], &private.folder).map(|()| private.staged())
    }

    fn publish(&self, from: &Location, to: &Location, _sync: bool) -> Result<()> {
        let copied = self.0.copy_below(from.path(), to.path(), &|path| metadata_order(path).is_none());
        let mut documents = copied.map_err(to.failed("copy into it"))?;
        documents.sort_by_key(|path| metadata_order(path));
        for batch in documents.chunk_by(|one, other| metadata_order(one) == metadata_order(other)) {
            to.each(batch, |path| from.join(path).link(&to.join(path)))?;
        }
        Ok(())
    }

    fn roll_back(&self, _: &PrivateDir, _: Swap) -> Result<bool> {
        Ok(false)
    }
}

//! The transaction of a bucket, which can't rename. The old files are deleted and the new ones copied, so it
//! can't be undone. `new/` stays complete until the end, so any process can finish it.

use std::cmp::Reverse;

use super::interface::{Swap, Transaction};
use super::private_dir::PrivateDir;
use crate::base::Result;
use crate::storage::location::Location;
use crate::storage::names::DOCUMENTS;
use crate::storage::store::ObjectStorage;

/// For a metadata file: its place in the order of writing.
fn rank(path: &str) -> Option<(Reverse<usize>, usize)> {
    let name = path.rsplit('/').next()?;
    Some((Reverse(path.matches('/').count()), DOCUMENTS.iter().position(|document| *document == name)?))
}

pub(super) struct Copies<'a>(pub &'a dyn ObjectStorage);

impl Transaction for Copies<'_> {
    fn record(&self, private: &PrivateDir, swap: Swap, intent: &[u8], workspace: &Location) -> Result<()> {
        if swap.retire.is_empty() {
            return private.intent().write(intent, workspace);
        }
        // This rename proves that we may copy and delete, before anything depends on that.
        let draft = workspace.join("intent.draft");
        draft.write(intent, workspace).and_then(|()| draft.rename(&private.intent()))
    }

    fn withdraw(&self, private: &PrivateDir, swap: Swap) -> Result<Location> {
        let (node, done) = (&private.node, private.incoming());
        if swap.retire.is_empty() || done.is_file()? {
            return Ok(private.staged());
        }
        let (documents, pixels): (Vec<_>, Vec<_>) = swap.retire.iter().partition(|path| rank(path).is_some());
        documents.iter().try_for_each(|path| node.descend(path)?.remove())?;
        // Metadata goes first: while it is there, an open handle takes a missing chunk for the fill value.
        node.each(&pixels, |path| {
            let folder = node.descend(path)?;
            self.0
                .remove_below(folder.path(), &|file| rank(file).is_some())
                .map_err(folder.failed("clear it"))
        })?;
        node.each(&pixels, |path| node.descend(path)?.remove())?;
        done.write(&[], &private.folder).map(|()| private.staged())
    }

    fn publish(&self, from: &Location, to: &Location, _sync: bool) -> Result<()> {
        let copied = self.0.copy_below(from.path(), to.path(), &|path| rank(path).is_none());
        let mut documents = copied.map_err(to.failed("copy into it"))?;
        documents.sort_by_key(|path| rank(path));
        for peers in documents.chunk_by(|one, other| rank(one) == rank(other)) {
            to.each(peers, |path| from.join(path).link(&to.join(path)))?;
        }
        Ok(())
    }

    fn roll_back(&self, _: &PrivateDir, _: Swap) -> Result<bool> {
        Ok(false)
    }
}

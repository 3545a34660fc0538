//! The transaction for buckets, which can't rename. It deletes the old files and copies the new ones, so it
//! can't be rolled back. `new/` stays complete until the end, so any process can finish the commit.

use std::cell::Cell;
use std::cmp::Reverse;
use std::path::Path;

use super::interface::{Swap, Transaction};
use super::private_dir::PrivateDir;
use crate::base::Result;
use crate::storage::location::Location;
use crate::storage::names::{DOCUMENTS, LOCK};
use crate::storage::snapshot::Snapshot;
use crate::storage::store::ObjectStorage;

/// Returns the sort key of a metadata file in write order (deepest first), or `None` for other files.
fn metadata_order(path: &str) -> Option<(Reverse<usize>, usize)> {
    let name = path.rsplit('/').next()?;
    Some((Reverse(path.matches('/').count()), DOCUMENTS.iter().position(|document| *document == name)?))
}

pub(super) struct CopyTransaction<'a> {
    objects: &'a dyn ObjectStorage,
    node: &'a Location,
    /// A listing of the node from after the staging. If the node is small, it spares the steps their own.
    listing: Cell<Option<Snapshot>>,
}

impl<'a> CopyTransaction<'a> {
    pub fn new(objects: &'a dyn ObjectStorage, node: &'a Location) -> Self {
        Self { objects, node, listing: Cell::default() }
    }

    /// Removes the files in `paths` that pass `filter`.
    fn remove_within(&self, listing: &Snapshot, paths: &[&String], filter: fn(&str) -> bool) -> Result<()> {
        let Self { objects, node, .. } = *self;
        if let known @ Some(_) = listing.files_below(node) {
            paths.iter().try_for_each(|path| node.descend(path).map(drop))?;
            let is_within = |file: &str| {
                paths.iter().any(|path| Path::new(file).starts_with(path.trim_start_matches("./")))
            };
            let removed = objects.remove_below(node.path(), known, &|file| filter(file) && is_within(file));
            return removed.map_err(node.failed("clear it"));
        }
        let remove = |path: &&String| {
            let entry = node.descend(path)?;
            let remove_below =
                || objects.remove_below(entry.path(), None, &filter).map_err(entry.failed("clear it"));
            entry.both(remove_below, || if filter(path) { entry.remove_file() } else { Ok(()) })
        };
        node.each(paths, remove).map(drop)
    }
}

impl Transaction for CopyTransaction<'_> {
    fn check(&self, private: &PrivateDir, workspace: &Location) -> Result<()> {
        let copy = || private.folder.join(LOCK).link(&workspace.join("copied"));
        workspace.both(copy, || workspace.join("deleted").remove_file()).map(drop)
    }

    fn record(&self, private: &PrivateDir, _: Swap, intent: &[u8], workspace: &Location) -> Result<()> {
        let node = self.node;
        let (listing, ()) =
            node.both(|| Snapshot::listing(node), || private.intent().write(intent, workspace))?;
        self.listing.set(Some(listing));
        Ok(())
    }

    fn retire_old(&self, private: &PrivateDir, swap: Swap) -> Result<Location> {
        if swap.retire.is_empty() {
            return Ok(private.staged());
        }
        let listing = self.listing.take().map_or_else(|| Snapshot::listing(self.node), Ok)?;
        if !PrivateDir::of(&listing.location).incoming().is_file()? {
            let (documents, pixels): (Vec<_>, Vec<_>) =
                swap.retire.iter().partition(|path| metadata_order(path).is_some());
            let exist = self.node.each(&documents, |path| listing.location.descend(path)?.is_file())?;
            for (path, _) in documents.iter().zip(exist).filter(|(_, exists)| *exists) {
                self.node.join(path).remove_file()?;
            }
            // Delete metadata first: while it exists, an open handle reads a missing chunk as the fill value.
            self.remove_within(&listing, &pixels, |file| metadata_order(file).is_some())?;
            self.remove_within(&listing, &pixels, |file| metadata_order(file).is_none())?;
            private.incoming().write(&[], &private.folder)?;
        }
        self.listing.set(Some(listing));
        Ok(private.staged())
    }

    fn publish(&self, from: &Location, to: &Location, _sync: bool) -> Result<()> {
        // The listing serves only once, since the caller may remove what has been published.
        let known = self.listing.take().and_then(|listing| listing.files_below(from));
        let copied =
            self.objects.copy_below(from.path(), to.path(), known, &|path| metadata_order(path).is_none());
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

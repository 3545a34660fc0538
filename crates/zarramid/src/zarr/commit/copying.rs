//! A commit's steps in a bucket, which can't rename. The old files are removed and the new ones copied, so
//! there is no way back; but `new/` stays whole until the end, so anyone can go on.

use std::cmp::Reverse;

use super::private::PrivateDir;
use crate::base::Result;
use crate::storage::Location;
use crate::zarr::node::DOCUMENTS;

/// For a metadata file: its place in the order of writing.
fn rank(path: &str) -> Option<(Reverse<usize>, usize)> {
    let name = path.rsplit('/').next()?;
    Some((Reverse(path.matches('/').count()), DOCUMENTS.iter().position(|document| *document == name)?))
}

/// Removes what is retired, metadata first, unless that has been done.
pub(super) fn clear_out(retire: &[String], private: &PrivateDir) -> Result<()> {
    let (node, sign) = (&private.node, private.incoming());
    if retire.is_empty() || sign.is_file()? {
        return Ok(());
    }
    let (documents, pixels): (Vec<_>, Vec<_>) = retire.iter().partition(|path| rank(path).is_some());
    documents.iter().try_for_each(|path| node.descend(path)?.remove())?;
    // An open handle takes a missing chunk for fill, for as long as its array's metadata is there.
    node.each(&pixels, |path| node.descend(path)?.remove_files(|file| rank(file).is_some()))?;
    node.each(&pixels, |path| node.descend(path)?.remove())?;
    sign.write(&[], &private.folder)
}

/// Copies the folder `from` into `to`. Each node's metadata comes after all that is below it.
pub(super) fn copy_in(from: &Location, to: &Location) -> Result<()> {
    let mut documents = from.copy_files(to, |path| rank(path).is_none())?;
    documents.sort_by_key(|path| rank(path));
    for peers in documents.chunk_by(|one, other| rank(one) == rank(other)) {
        to.each(peers, |path| from.join(path).link(&to.join(path)))?;
    }
    Ok(())
}

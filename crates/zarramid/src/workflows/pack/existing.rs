//! Checks, compares and unpacks a zip file that already exists.

use std::hash::Hasher;

use twox_hash::XxHash3_64;

use super::contents::{is_document, kind_of, list_files};
use crate::base::{Error, ErrorKind, Monitor, Result};
use crate::storage::{Location, ZipFile, read_in_pieces};
use crate::zarr::Node;

const SAMPLED_FILES: usize = 64;

/// When an existing zip file may be replaced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReplacePolicy {
    Never,
    /// If it holds the same kind of store, and no labels, tables, wells or series would be lost.
    IfNothingLost,
    /// If it holds the same kind of store.
    IfSameKind,
}

/// Checks that `file` is a valid zip destination, and that it is absent or may be overwritten.
pub(crate) fn check_zip_destination(file: &Location, overwrite: bool) -> Result<()> {
    ZipFile::check_destination(file)?;
    if file.path().exists() && !(overwrite && Node::read(file).is_ok_and(|node| node.is_some())) {
        let remedy = if overwrite {
            "It holds no Zarr store, so it is not replaced. Choose another path"
        } else {
            "Replace it with overwrite, or choose another path"
        };
        return Err(Error::new(ErrorKind::Exists, format!("a file is already there. {remedy}")).at(file));
    }
    Ok(())
}

pub(super) fn check_replacement(
    new: &Node,
    file: &Location,
    policy: ReplacePolicy,
    monitor: &mut dyn Monitor,
) -> Result<()> {
    let fail = |problem: String| Err(Error::new(ErrorKind::Exists, problem).at(file));
    let (old, own) = (Node::read(file)?.as_ref().and_then(kind_of), kind_of(new));
    if old != own {
        let [old, own] = [old, own].map(|kind| kind.unwrap_or("another Zarr store"));
        return fail(format!("this file holds {old}, which can't be replaced by {own}. Choose another path"));
    }
    for (path, _) in list_files(file, "", 0, monitor)?
        .iter()
        .filter(|(path, _)| policy == ReplacePolicy::IfNothingLost && is_document(path))
    {
        let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
        if !new.location.join(folder).exists()?
            && Node::read(&file.join(folder))?.is_some_and(|node| !node.is_array)
        {
            return fail(format!(
                "this file has {folder:?}, which would be lost. Remove the file first, or pack with \
                 `zarramid convert --children drop`"
            ));
        }
    }
    Ok(())
}

/// Returns whether `file` has the same contents as `store`. Chunks older than `file` are only sampled.
pub(crate) fn has_same_contents(
    store: &Location,
    file: &Location,
    monitor: &mut dyn Monitor,
) -> Result<bool> {
    let (ours, theirs) = (list_files(store, "", 0, monitor)?, list_files(file, "", 0, monitor)?);
    if !ours.iter().map(|(path, _)| path).eq(theirs.iter().map(|(path, _)| path)) {
        return Ok(false);
    }
    let mut hash = |file: Location| {
        let mut hasher = XxHash3_64::new();
        read_in_pieces(&file, |piece| {
            hasher.write(piece);
            monitor.listen()
        })?;
        Ok::<_, Error>(hasher.finish())
    };
    let step = ours.len().div_ceil(SAMPLED_FILES);
    for (number, ((path, own), (_, packed))) in ours.iter().zip(&theirs).enumerate() {
        let is_compared = is_document(path) || own.modified >= packed.modified || number % step == 0;
        if is_compared && hash(store.join(path))? != hash(file.join(path))? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Extracts `file`, or only its metadata, into the folder `store`, whose parent must exist.
pub(crate) fn unpack(
    file: &Location,
    store: &Location,
    only_metadata: bool,
    monitor: &mut dyn Monitor,
) -> Result<()> {
    let workspace = store.parent().unwrap_or_else(|| store.clone());
    for (path, _) in
        list_files(file, "", 0, monitor)?.iter().filter(|(path, _)| !only_metadata || is_document(path))
    {
        let mut copy = store.join(path).create(&workspace, false)?;
        read_in_pieces(&file.join(path), |piece| copy.append(piece).and_then(|()| monitor.listen()))?;
        copy.finish()?;
    }
    Ok(())
}

//! A zip file that is already there: whether it may be replaced, and getting at what it holds.

use super::contents::{in_pieces, is_document, kind_of, list};
use crate::error::{Error, ErrorKind, Result, refuse};
use crate::runtime::Monitor;
use crate::store::Location;
use crate::zarr::Node;

/// Which file may be replaced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::import) enum Replacing {
    Nothing,
    /// A store of the same kind that has no labels, tables, wells or series which the new one lacks.
    Alike,
    /// Any of the same kind.
    All,
}

/// Refuses a `file` that isn't named as such, or that is there and not to be replaced.
pub(in crate::import) fn claim(file: &Location, overwrite: bool) -> Result<()> {
    if file.is_remote() {
        refuse!(
            "{file}: a zip file is written only to a disk. Write it there and upload it, or write a folder"
        );
    }
    if !file.names_an_archive() {
        refuse!("{file}: this is not the name of a zip file. Give one that ends in .ozx");
    }
    if file.path().exists() && !(overwrite && Node::read(file).is_ok_and(|node| node.is_some())) {
        let remedy = if overwrite {
            "It is no Zarr store, so it is not replaced"
        } else {
            "Replace it with overwrite"
        };
        return Err(Error::new(
            ErrorKind::Exists,
            format!("it is already there. {remedy}, or choose another path"),
        )
        .about(file));
    }
    Ok(())
}

pub(super) fn check_replacement(
    new: &Node,
    file: &Location,
    replacing: Replacing,
    monitor: &mut dyn Monitor,
) -> Result<()> {
    let taken = |problem: String| Err(Error::new(ErrorKind::Exists, problem).about(file));
    let (old, own) = (Node::read(file)?.as_ref().and_then(kind_of), kind_of(new));
    if old != own {
        let [old, own] = [old, own].map(|kind| kind.unwrap_or("another Zarr store"));
        return taken(format!("it holds {old}, and is not replaced by {own}. Choose another path"));
    }
    for (path, _) in list(file, "", 0, monitor)?
        .iter()
        .filter(|(path, _)| replacing == Replacing::Alike && is_document(path))
    {
        let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
        if !new.location.join(folder).exists()?
            && Node::read(&file.join(folder))?.is_some_and(|node| !node.is_array)
        {
            return taken(format!(
                "it has {folder:?}, which would be lost. Remove the file first, or pack with `zarramid convert --children drop`"
            ));
        }
    }
    Ok(())
}

/// Whether `file` has the files of `store`, and the same metadata.
pub(in crate::import) fn has_same_metadata(
    store: &Location,
    file: &Location,
    monitor: &mut dyn Monitor,
) -> Result<bool> {
    let mut contents = |root: &Location| {
        let entry = |(path, _): (String, _)| {
            Ok((is_document(&path).then(|| root.join(&path).read()).transpose()?, path))
        };
        list(root, "", 0, monitor)?.into_iter().map(entry).collect::<Result<Vec<_>>>()
    };
    Ok(contents(store)? == contents(file)?)
}

/// Copies the contents of `file` into the folder `store`, whose own folder exists; or `only_metadata`.
pub(in crate::import) fn unpack(
    file: &Location,
    store: &Location,
    only_metadata: bool,
    monitor: &mut dyn Monitor,
) -> Result<()> {
    let workspace = store.parent().unwrap_or_else(|| store.clone());
    for (path, _) in
        list(file, "", 0, monitor)?.iter().filter(|(path, _)| !only_metadata || is_document(path))
    {
        let mut copy = store.join(path).create(&workspace, false)?;
        in_pieces(&file.join(path), |piece| copy.append(piece).and_then(|()| monitor.listen()))?;
        copy.finish()?;
    }
    Ok(())
}

//! A finished store as one zip file, in the form of OME's RFC-9.

use std::fs::{File, TryLockError};
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::json;
use tempfile::{NamedTempFile, TempPath};
use zip::write::{SimpleFileOptions, ZipWriter};
use zip::{CompressionMethod, DateTime};

use crate::commit::{PRIVATE_FOLDER, busy, is_litter, open_node};
use crate::error::{Error, ErrorKind, Result, refuse};
use crate::ngff::{LAYOUT, is_image, is_plate, namespace, series_paths};
use crate::plate::Plate;
use crate::runtime::Monitor;
use crate::store::{Kind, Location, Stamp};
use crate::write::Summary;
use crate::zarr::{DOCUMENTS, Node, ZarrFormat};

const PIECE_BYTES: u64 = 1 << 20;
/// A link that leads back up would never end.
const MAX_DEPTH: usize = 64;
const TICK: Duration = Duration::from_millis(100);

/// Packs an OME-Zarr image, plate or group of series of version 0.5 or later into one `.ozx` file, byte for byte.
///
/// The file is on disk before it appears, whole. One that is there is replaced only with `overwrite`.
pub fn pack(
    store: impl AsRef<Path>,
    file: impl AsRef<Path>,
    overwrite: bool,
    monitor: &mut dyn Monitor,
) -> Result<Summary> {
    let replacing = if overwrite { Replacing::Alike } else { Replacing::Nothing };
    pack_into(&Location::new(store.as_ref())?, &Location::new(file.as_ref())?, replacing, monitor)
}

/// Which file may be replaced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Replacing {
    Nothing,
    /// A store of the same kind that has no labels, tables, wells or series which the new one lacks.
    Alike,
    /// Any of the same kind.
    All,
}

pub(super) fn pack_into(
    store: &Location,
    file: &Location,
    replacing: Replacing,
    monitor: &mut dyn Monitor,
) -> Result<Summary> {
    claim(file, replacing != Replacing::Nothing)?;
    let Some(root) = root(store)? else {
        if !store.exists()? {
            return Err(Error::absent(store));
        }
        refuse!(
            "{store}: only OME-Zarr of version 0.5 or later is packed as it is. Use `zarramid convert` for this"
        );
    };
    if file.path() != store.path() && file.path().starts_with(store.path()) {
        refuse!("{file}: it would lie in the store that it holds. Choose another folder");
    }
    check_members(&root)?;
    if file.is_archived() {
        check_replacement(&root, file, replacing, monitor)?;
    }
    let mut entries = list(&store, "", 0, monitor)?;
    entries.sort_by_cached_key(
        |(name, _)| if is_document(name) { name.matches('/').count() } else { usize::MAX },
    );

    let (failed, folder) =
        (|cause| Error::io(&file, "write it", cause), file.path().parent().unwrap_or(Path::new("")));
    let folder = Location::new(folder).and_then(|folder| folder.make_folder().map(|()| folder))?;
    let mut unfinished = begin(&folder.join(&format!(".{}.part", file.name())))?;
    let comment = json!({"ome": {"version": namespace(&root.attributes)["version"], "zipFile": {"centralDirectory": {"jsonFirst": true}}}});
    let mut zip = ZipWriter::new(BufWriter::new(unfinished.as_file_mut()));
    zip.set_comment(comment.to_string()).map_err(|cause| failed(cause.into()))?;
    // This makes it zip64 at any size.
    zip.set_raw_zip64_extensible_data_sector(Box::default());
    let (total, mut done) = (entries.iter().map(|(_, stamp)| stamp.len).sum::<u64>().max(1), 0);
    let mut reported = Instant::now();
    for (name, _) in &entries {
        add(&mut zip, &store.join(name), name, &file, &mut |bytes| {
            done += bytes;
            if reported.elapsed() > TICK {
                reported = Instant::now();
                monitor.progress(done.min(total), total)?;
            }
            Ok(())
        })?;
    }
    zip.finish().map_err(io::Error::from).and_then(|mut end| end.flush()).map_err(failed)?;

    let mut now = list(&store, "", 0, monitor)?;
    [&mut now, &mut entries].into_iter().for_each(|all| all.sort_by(|a, b| a.0.cmp(&b.0)));
    if now != entries {
        return Err(
            Error::new(ErrorKind::Io, "it was changed while it was packed. Pack it again").about(store)
        );
    }
    let stored_bytes =
        unfinished.as_file().sync_all().and_then(|()| unfinished.stream_position()).map_err(failed)?;
    let kept = if replacing != Replacing::Nothing {
        unfinished.persist(file.path())
    } else {
        unfinished.persist_noclobber(file.path())
    };
    kept.map_err(|cause| failed(cause.error))?;
    folder.sync().and_then(|()| monitor.progress(total, total))?;
    Ok(Summary { path: file.path().into(), files: 1, stored_bytes, written: 1, ..Summary::default() })
}

/// Refuses a `file` that isn't named as such, or that is there and not to be replaced.
pub(super) fn claim(file: &Location, overwrite: bool) -> Result<()> {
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

/// Whether `store` can be packed as it is.
pub(super) fn is_ready(store: &Location) -> Result<bool> {
    Ok(root(store)?.is_some())
}

fn root(store: &Location) -> Result<Option<Node>> {
    let node = if store.kind()? == Some(Kind::Folder) { open_node(store)? } else { None };
    let has_version =
        |node: &Node| node.format == ZarrFormat::V3 && namespace(&node.attributes).contains_key("version");
    Ok(node.filter(|node| has_version(node) && kind_of(node).is_some()))
}

fn kind_of(node: &Node) -> Option<&'static str> {
    let kinds = [
        (is_plate(node), "a plate"),
        (is_image(node), "an image"),
        (namespace(&node.attributes).contains_key(LAYOUT), "several series"),
    ];
    kinds.into_iter().find_map(|(is_it, kind)| is_it.then_some(kind))
}

fn is_document(path: &str) -> bool {
    DOCUMENTS.contains(&path.rsplit('/').next().unwrap_or(path))
}

/// Refuses a plate or a group of series that lacks an image which it lists.
fn check_members(root: &Node) -> Result<()> {
    let images = match Plate::find(root.location.path())? {
        Some(plate) => {
            plate.all_images()?.iter().map(|path| Location::new(path)).collect::<Result<Vec<_>>>()?
        }
        None => series_paths(root)?
            .iter()
            .flatten()
            .map(|path| root.location.descend(path))
            .collect::<Result<_>>()?,
    };
    images.iter().try_for_each(|image| Node::read(image)?.map(drop).ok_or_else(|| Error::absent(image)))
}

fn check_replacement(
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
pub(super) fn has_same_metadata(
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
pub(super) fn unpack(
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

/// An empty, locked file, which is removed unless it is kept. What a killed run has left there is replaced.
fn begin(part: &Location) -> Result<NamedTempFile> {
    let failed = |cause| Error::io(part, "write it", cause);
    let file = File::options().write(true).create(true).truncate(false).open(part.path()).map_err(failed)?;
    // Whoever held the lock until just now has given the file its final name.
    let is_still_there = || {
        Ok::<_, io::Error>(
            same_file::Handle::from_file(file.try_clone()?)? == same_file::Handle::from_path(part.path())?,
        )
    };
    if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) || !is_still_there().unwrap_or(false) {
        return Err(busy(part));
    }
    file.set_len(0).map_err(failed)?;
    Ok(NamedTempFile::from_parts(file, TempPath::try_from_path(part.path()).map_err(failed)?))
}

/// All files below `folder`, by their names after `prefix`.
fn list(
    folder: &Location,
    prefix: &str,
    depth: usize,
    monitor: &mut dyn Monitor,
) -> Result<Vec<(String, Stamp)>> {
    monitor.listen()?;
    if depth > MAX_DEPTH {
        return Err(Error::format(folder, "it is nested too deep to be packed. Look for a link that loops"));
    }
    let mut files = Vec::new();
    for name in folder.list()? {
        let (entry, path) = (folder.join(&name), format!("{prefix}{name}"));
        if name == PRIVATE_FOLDER && !entry.list()?.is_empty() {
            let problem = "a write is under way here, or was cut short. Finish it, or run verify with repair";
            return Err(Error::new(ErrorKind::Incomplete, problem).about(folder));
        }
        match entry.kind()? {
            _ if is_litter(&name) => {}
            Some(Kind::Folder) => files.extend(list(&entry, &format!("{path}/"), depth + 1, monitor)?),
            _ => files.push((path, entry.stamp()?.ok_or_else(|| Error::absent(&entry))?)),
        }
    }
    Ok(files)
}

fn add(
    zip: &mut ZipWriter<impl Write + Seek>,
    from: &Location,
    name: &str,
    to: &Location,
    advance: &mut dyn FnMut(u64) -> Result<()>,
) -> Result<()> {
    let failed = |cause| Error::io(to, "write it", cause);
    // With a fixed time, the same store gives the same file.
    let stored = SimpleFileOptions::default()
        .compression_method(CompressionMethod::STORE)
        .last_modified_time(DateTime::DEFAULT);
    zip.start_file(name, stored.large_file(true)).map_err(|cause| failed(cause.into()))?;
    in_pieces(from, |piece| zip.write_all(piece).map_err(failed).and_then(|()| advance(piece.len() as u64)))
}

fn in_pieces(from: &Location, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let file = from.open()?.ok_or_else(|| Error::absent(from))?;
    let mut buffer = vec![0; file.len().min(PIECE_BYTES) as usize];
    for start in (0..file.len()).step_by(PIECE_BYTES as usize) {
        let piece = &mut buffer[..(file.len() - start).min(PIECE_BYTES) as usize];
        file.read_at(start, piece)?;
        take(piece)?;
    }
    Ok(())
}

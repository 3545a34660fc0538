//! A finished store as one zip file, in the form of OME's RFC-9.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::json;
use zip::write::{SimpleFileOptions, ZipWriter};
use zip::{CompressionMethod, DateTime};

use crate::commit::{LITTER, PRIVATE_FOLDER, open_node};
use crate::error::{Error, ErrorKind, Result, refuse};
use crate::ngff::{LAYOUT, is_image, is_plate, namespace};
use crate::runtime::Monitor;
use crate::store::{Kind, Location, Stamp};
use crate::write::Summary;
use crate::zarr::{Node, ZarrFormat};

const PIECE_BYTES: u64 = 1 << 20;
/// A link that leads back up would never end.
const MAX_DEPTH: usize = 64;
const TICK: Duration = Duration::from_millis(100);
const DOCUMENT: &str = "zarr.json";

/// Packs an OME-Zarr image, plate or group of series of version 0.5 or later into one `.ozx` file, byte for byte.
///
/// The file is on disk before it appears, whole. One that is there is replaced only with `overwrite`.
pub fn pack(
    store: impl AsRef<Path>,
    file: impl AsRef<Path>,
    overwrite: bool,
    monitor: &mut dyn Monitor,
) -> Result<Summary> {
    let (store, file) = (Location::new(store.as_ref())?, Location::new(file.as_ref())?);
    claim(&file, overwrite)?;
    let Some(root) = root(&store)? else {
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
    let mut entries = list(&store, "", 0, monitor)?;
    let is_document = |name: &str| name.rsplit('/').next() == Some(DOCUMENT);
    entries.sort_by_cached_key(
        |(name, _)| if is_document(name) { name.matches('/').count() } else { usize::MAX },
    );

    let (failed, folder) =
        (|cause| Error::io(&file, "write it", cause), file.path().parent().unwrap_or(Path::new("")));
    let folder = Location::new(folder).and_then(|folder| folder.make_folder().map(|()| folder))?;
    let mut builder = tempfile::Builder::new();
    let mut unfinished = builder
        .prefix(".")
        .suffix(".part")
        .make_in(folder.path(), |path| File::create_new(path))
        .map_err(failed)?;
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
    let kept =
        if overwrite { unfinished.persist(file.path()) } else { unfinished.persist_noclobber(file.path()) };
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
    Ok(node.filter(|node| {
        let ome = namespace(&node.attributes);
        node.format == ZarrFormat::V3
            && ome.contains_key("version")
            && (is_image(node) || is_plate(node) || ome.contains_key(LAYOUT))
    }))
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
            _ if LITTER.contains(&name.as_str()) || name.starts_with("._") => {}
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
    let (file, failed) =
        (from.open()?.ok_or_else(|| Error::absent(from))?, |cause| Error::io(to, "write it", cause));
    // With a fixed time, the same store gives the same file.
    let stored = SimpleFileOptions::default()
        .compression_method(CompressionMethod::STORE)
        .last_modified_time(DateTime::DEFAULT);
    zip.start_file(name, stored.large_file(true)).map_err(|cause| failed(cause.into()))?;
    let mut buffer = vec![0; file.len().min(PIECE_BYTES) as usize];
    for start in (0..file.len()).step_by(PIECE_BYTES as usize) {
        let piece = &mut buffer[..(file.len() - start).min(PIECE_BYTES) as usize];
        file.read_at(start, piece)?;
        zip.write_all(piece).map_err(failed)?;
        advance(piece.len() as u64)?;
    }
    Ok(())
}

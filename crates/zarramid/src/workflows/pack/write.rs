//! Writing the zip file.

use std::fs::{File, TryLockError};
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::json;
use tempfile::{NamedTempFile, TempPath};
use zip::write::{SimpleFileOptions, ZipWriter};
use zip::{CompressionMethod, DateTime};

use super::contents::{check_arrays, check_members, in_pieces, is_document, list, root};
use super::existing::{Replacing, check_replacement, claim};
use crate::base::{Error, ErrorKind, Monitor, Result, refuse};
use crate::pyramid::Summary;
use crate::storage::{Address, Location, flush};
use crate::zarr::{busy_error, namespace};

const TICK: Duration = Duration::from_millis(100);

/// Packs an OME-Zarr image, plate or group of series of version 0.5 or later into one `.ozx` file, byte for byte.
///
/// The file is on disk before it appears, whole. One that is there is replaced only with `overwrite`.
pub fn pack(
    store: impl Into<Address>,
    file: impl Into<Address>,
    overwrite: bool,
    monitor: &mut dyn Monitor,
) -> Result<Summary> {
    let replacing = if overwrite { Replacing::Alike } else { Replacing::Nothing };
    pack_into(&Location::new(store)?, &Location::new(file)?, replacing, monitor)
}

pub(crate) fn pack_into(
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
    let mut entries = list(store, "", 0, monitor)?;
    check_arrays(store, &entries, monitor)?;
    entries.sort_by_cached_key(
        |(name, _)| if is_document(name) { name.matches('/').count() } else { usize::MAX },
    );

    let (failed, folder) =
        (|cause| Error::io(file, "write it", cause), file.path().parent().unwrap_or(Path::new("")));
    let folder = Location::new(folder).and_then(|folder| folder.make_folder().map(|()| folder))?;
    let mut unfinished = begin(&folder.join(&format!(".{}.part", file.name())))?;
    let version = &namespace(&root.attributes)["version"];
    let comment = json!({"ome": {"version": version, "zipFile": {"centralDirectory": {"jsonFirst": true}}}});
    let mut zip = ZipWriter::new(BufWriter::new(unfinished.as_file_mut()));
    zip.set_comment(comment.to_string()).map_err(|cause| failed(cause.into()))?;
    // This makes it zip64 at any size.
    zip.set_raw_zip64_extensible_data_sector(Box::default());
    let (total, mut done) = (entries.iter().map(|(_, stamp)| stamp.len).sum::<u64>().max(1), 0);
    let mut reported = Instant::now();
    for (name, _) in &entries {
        add(&mut zip, &store.join(name), name, file, &mut |bytes| {
            done += bytes;
            if reported.elapsed() > TICK {
                reported = Instant::now();
                monitor.progress(done.min(total), total)?;
            }
            Ok(())
        })?;
    }
    zip.finish().map_err(io::Error::from).and_then(|mut end| end.flush()).map_err(failed)?;

    let mut now = list(store, "", 0, monitor)?;
    [&mut now, &mut entries].into_iter().for_each(|all| all.sort_by(|a, b| a.0.cmp(&b.0)));
    if now != entries {
        return Err(
            Error::new(ErrorKind::Io, "it was changed while it was packed. Pack it again").about(store)
        );
    }
    let stored_bytes =
        flush(unfinished.as_file()).and_then(|()| unfinished.stream_position()).map_err(failed)?;
    match replacing {
        Replacing::Nothing => {
            drop(unfinished.persist_noclobber(file.path()).map_err(|cause| failed(cause.error))?)
        }
        // On Windows, `persist` could not replace a file that is open.
        _ => std::fs::rename(unfinished.path(), file.path())
            .map(|()| unfinished.disable_cleanup(true))
            .map_err(failed)?,
    }
    folder.sync().and_then(|()| monitor.progress(total, total))?;
    Ok(Summary {
        path: file.path().into(),
        files: 1,
        stored_bytes,
        written: 1,
        was_copied: true,
        ..Summary::default()
    })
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
        return Err(busy_error(part));
    }
    file.set_len(0).map_err(failed)?;
    Ok(NamedTempFile::from_parts(file, TempPath::try_from_path(part.path()).map_err(failed)?))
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

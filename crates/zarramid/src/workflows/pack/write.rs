//! Writing the zip file.

use std::time::{Duration, Instant};

use serde_json::json;

use super::contents::{check_arrays, check_members, is_document, list, root};
use super::existing::{Replacing, check_replacement, check_zip_destination};
use crate::base::{Error, ErrorKind, Monitor, Result, refuse};
use crate::pyramid::Summary;
use crate::storage::{Address, Location, ZipFile};
use crate::zarr::namespace;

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
    check_zip_destination(file, replacing != Replacing::Nothing)?;
    let Some(root) = root(store)? else {
        if !store.exists()? {
            return Err(Error::absent(store));
        }
        refuse!(
            store,
            "only OME-Zarr of version 0.5 or later is packed as it is. Use `zarramid convert` for this"
        );
    };
    if file.path() != store.path() && file.path().starts_with(store.path()) {
        refuse!(file, "it would lie in the store that it holds. Choose another folder");
    }
    check_members(&root)?;
    if file.exists()? {
        check_replacement(&root, file, replacing, monitor)?;
    }
    let mut entries = list(store, "", 0, monitor)?;
    check_arrays(store, &entries, monitor)?;
    entries.sort_by_cached_key(
        |(name, _)| if is_document(name) { name.matches('/').count() } else { usize::MAX },
    );

    let version = &namespace(&root.attributes)["version"];
    let comment = json!({"ome": {"version": version, "zipFile": {"centralDirectory": {"jsonFirst": true}}}});
    let mut zip = ZipFile::create(file, &comment.to_string())?;
    let (total, mut done) = (entries.iter().map(|(_, stamp)| stamp.len).sum::<u64>().max(1), 0);
    let mut reported = Instant::now();
    for (name, _) in &entries {
        zip.add(name, &store.join(name), &mut |bytes| {
            done += bytes;
            if reported.elapsed() > TICK {
                reported = Instant::now();
                monitor.progress(done.min(total), total)?;
            }
            Ok(())
        })?;
    }

    let mut now = list(store, "", 0, monitor)?;
    [&mut now, &mut entries].into_iter().for_each(|all| all.sort_by(|a, b| a.0.cmp(&b.0)));
    if now != entries {
        return Err(Error::new(ErrorKind::Io, "it was changed while it was packed. Pack it again").at(store));
    }
    let stored_bytes = zip.finish(replacing != Replacing::Nothing)?;
    monitor.progress(total, total)?;
    Ok(Summary {
        path: file.path().into(),
        files: 1,
        stored_bytes,
        written: 1,
        was_copied: true,
        ..Summary::default()
    })
}

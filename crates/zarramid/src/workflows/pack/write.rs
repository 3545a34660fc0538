//! Writing the zip file.

use std::time::{Duration, Instant};

use serde_json::json;

use super::contents::{check_arrays, check_members, is_document, list_files, packable_root};
use super::existing::{ReplacePolicy, check_replacement, check_zip_destination};
use crate::base::{Error, ErrorKind, Monitor, Result, refuse};
use crate::pyramid::Summary;
use crate::storage::{Address, Location, ZipFile};
use crate::zarr::{Node, namespace};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// Packs an OME-Zarr image, plate or group of series into one `.ozx` file, without re-encoding.
///
/// The store must be of version 0.5 or later. The file is synced to disk and then appears atomically. An
/// existing file is replaced only with `overwrite`.
pub fn pack(
    store: impl Into<Address>,
    file: impl Into<Address>,
    overwrite: bool,
    monitor: &mut dyn Monitor,
) -> Result<Summary> {
    let policy = if overwrite { ReplacePolicy::IfNothingLost } else { ReplacePolicy::Never };
    pack_into(&Location::new(store)?, &Location::new(file)?, policy, monitor)
}

pub(crate) fn pack_into(
    store: &Location,
    file: &Location,
    policy: ReplacePolicy,
    monitor: &mut dyn Monitor,
) -> Result<Summary> {
    let root = check_packing(store, file, policy, monitor)?;
    let mut entries = list_files(store, "", 0, monitor)?;
    check_arrays(store, &entries, monitor)?;
    // Metadata comes first, from the root down.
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
            if reported.elapsed() > PROGRESS_INTERVAL {
                reported = Instant::now();
                monitor.progress(done.min(total), total)?;
            }
            Ok(())
        })?;
    }

    let mut now = list_files(store, "", 0, monitor)?;
    [&mut now, &mut entries].into_iter().for_each(|all| all.sort_by(|a, b| a.0.cmp(&b.0)));
    if now != entries {
        let problem = "the store changed while it was being packed. Pack it again";
        return Err(Error::new(ErrorKind::Io, problem).at(store));
    }
    let stored_bytes = zip.finish(policy != ReplacePolicy::Never)?;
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

/// Checks that `store` can be packed into `file`, and returns its root group.
pub(crate) fn check_packing(
    store: &Location,
    file: &Location,
    policy: ReplacePolicy,
    monitor: &mut dyn Monitor,
) -> Result<Node> {
    check_zip_destination(file, policy != ReplacePolicy::Never)?;
    let Some(root) = packable_root(store)? else {
        if !store.exists()? {
            return Err(Error::not_found(store));
        }
        refuse!(
            store,
            "only OME-Zarr of version 0.5 or later can be packed directly. Use `zarramid convert` instead"
        );
    };
    if file.path() != store.path() && file.path().starts_with(store.path()) {
        refuse!(file, "the file can't be inside the store that is packed. Choose another folder");
    }
    check_members(&root)?;
    if file.exists()? {
        check_replacement(&root, file, policy, monitor)?;
    }
    Ok(root)
}

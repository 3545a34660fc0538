//! Telling whether a source's files have changed, without reading them.

use rayon::prelude::*;
use twox_hash::XxHash3_64;

use crate::commit::PRIVATE_FOLDER;
use crate::error::Result;
use crate::runtime::Crew;
use crate::source::SourceInfo;
use crate::store::{Kind, Location, Stamp};
use crate::zarr::DOCUMENTS;

/// A hash of the names, sizes and times of the source's files, and of its series. Where they are mounted doesn't count.
pub(super) fn fingerprint(source: &SourceInfo, crew: &Crew) -> Result<Option<u64>> {
    let files = source.files.par_iter().enumerate();
    let hashes = files.map(|(number, path)| hash_tree(path, &format!("{}-{number}", source.series), crew));
    (!source.files.is_empty()).then(|| hashes.try_reduce(|| 0, |a, b| Ok(a ^ b))).transpose()
}

fn hash_tree(location: &Location, path: &str, crew: &Crew) -> Result<u64> {
    crew.check()?;
    let hash = |path: &str, stamp: Option<Stamp>| {
        let (len, modified) = stamp.map_or((0, 0), |stamp| (stamp.len, stamp.modified));
        XxHash3_64::oneshot(format!("{path} {len} {modified}").as_bytes())
    };
    if location.kind()? != Some(Kind::Folder) {
        return Ok(hash(path, location.stamp()?));
    }
    let mut all = 0;
    let add = |within: String, stamp| {
        all ^= if within.starts_with(PRIVATE_FOLDER) {
            0
        } else {
            hash(&format!("{path}/{within}"), Some(stamp))
        };
        crew.check().is_ok()
    };
    match location.walk(add) {
        Some(Ok(())) => return crew.check().map(|()| all),
        // Of an array that can't be listed, only the metadata is known.
        Some(Err(error)) if !location.can_list() || error.is_denial() => {
            let stamps = DOCUMENTS.iter().map(|name| hash(name, location.join(name).stamp().unwrap_or(None)));
            return Ok(stamps.fold(0, |a, b| a ^ b));
        }
        Some(Err(error)) => return Err(error),
        None => {}
    }
    // An array that is overwritten from itself has the write's own files in it.
    let names = location.list()?.into_par_iter().filter(|name| name != PRIVATE_FOLDER);
    names
        .map(|name| hash_tree(&location.join(&name), &format!("{path}/{name}"), crew))
        .try_reduce(|| 0, |a, b| Ok(a ^ b))
}

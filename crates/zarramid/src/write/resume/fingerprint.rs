//! Telling whether a source's files have changed, without reading them.

use rayon::prelude::*;
use twox_hash::XxHash3_64;

use crate::commit::PRIVATE_FOLDER;
use crate::error::Result;
use crate::runtime::Crew;
use crate::source::SourceInfo;
use crate::store::{Kind, Location};

/// A hash of the names, sizes and times of the source's files, and of its series. Where they are mounted doesn't count.
pub(super) fn fingerprint(source: &SourceInfo, crew: &Crew) -> Result<Option<u64>> {
    let files = source.files.par_iter().enumerate();
    let hashes = files
        .map(|(number, path)| hash_tree(&Location::new(path)?, &format!("{}-{number}", source.series), crew));
    (!source.files.is_empty()).then(|| hashes.try_reduce(|| 0, |a, b| Ok(a ^ b))).transpose()
}

fn hash_tree(location: &Location, path: &str, crew: &Crew) -> Result<u64> {
    crew.check()?;
    if location.kind()? != Some(Kind::Folder) {
        let (len, modified) = location.stamp()?.map_or((0, 0), |stamp| (stamp.len, stamp.modified));
        return Ok(XxHash3_64::oneshot(format!("{path} {len} {modified}").as_bytes()));
    }
    // An array that is overwritten from itself has the write's own files in it.
    let names = location.list()?.into_par_iter().filter(|name| name != PRIVATE_FOLDER);
    names
        .map(|name| hash_tree(&location.join(&name), &format!("{path}/{name}"), crew))
        .try_reduce(|| 0, |a, b| Ok(a ^ b))
}

//! Telling whether a source's files have changed, without reading them.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::base::{Result, Workers};
use crate::formats::SourceInfo;
use crate::storage::{DOCUMENTS, EntryKind, FileStamp, Location, PRIVATE_FOLDER};

/// The files, and folders of files, that hold a source's pixels.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SourceFiles {
    pub origin: String,
    paths: Vec<Location>,
    series: usize,
}

/// What the files look like from the outside.
#[derive(Clone, Copy, Default)]
pub(crate) struct Fingerprint {
    /// Of their names, sizes and times, and of the series. Where they are mounted doesn't count.
    pub hash: u64,
    /// When the last of them was changed or removed, not counting Zarr's metadata.
    pub newest: u64,
}

impl Fingerprint {
    fn of_file(path: &str, stamp: Option<FileStamp>) -> Self {
        let (len, modified) = stamp.map_or((0, 0), |stamp| (stamp.len, stamp.modified));
        let is_document = DOCUMENTS.iter().any(|name| path.ends_with(name));
        let hash = XxHash3_64::oneshot(format!("{path} {len} {modified}").as_bytes());
        Self { hash, newest: if is_document { 0 } else { modified } }
    }

    fn and(self, other: Self) -> Self {
        Self { hash: self.hash ^ other.hash, newest: self.newest.max(other.newest) }
    }
}

impl SourceFiles {
    /// `None` for a source that has no files.
    pub fn of(source: &SourceInfo) -> Option<Self> {
        let SourceInfo { origin, files, series, .. } = source;
        (!files.is_empty()).then(|| Self { origin: origin.clone(), paths: files.clone(), series: *series })
    }

    /// By how much their modification times can be off, in nanoseconds.
    pub fn time_error(&self) -> u64 {
        self.paths[0].capabilities().time_error
    }

    /// Whether `file` is one of several that they are, or hold.
    pub fn has_part(&self, file: &str) -> bool {
        let is_within = |path: &Location| {
            file.strip_prefix(&path.to_string()).is_some_and(|rest| rest.starts_with(['/', '\\']))
        };
        self.paths.iter().any(|path| is_within(path) || self.paths.len() > 1 && path.to_string() == file)
    }

    /// That of all but the files `except`.
    pub fn fingerprint(&self, except: &[String], workers: &Workers) -> Result<Fingerprint> {
        let paths = self.paths.par_iter().enumerate();
        let each =
            paths.map(|(number, path)| of_tree(path, &format!("{}-{number}", self.series), except, workers));
        each.try_reduce(Fingerprint::default, |a, b| Ok(a.and(b)))
    }
}

fn of_tree(location: &Location, path: &str, except: &[String], workers: &Workers) -> Result<Fingerprint> {
    workers.check()?;
    let is_left_out = |file: &Location| !except.is_empty() && except.contains(&file.to_string());
    let mut all = Fingerprint::default();
    if is_left_out(location) {
        return Ok(all);
    }
    if location.kind()? != Some(EntryKind::Folder) {
        return Ok(Fingerprint::of_file(path, location.stamp()?));
    }
    let add = |within: String, stamp| {
        if !within.starts_with(PRIVATE_FOLDER) && !is_left_out(&location.join(&within)) {
            all = all.and(Fingerprint::of_file(&format!("{path}/{within}"), Some(stamp)));
        }
        workers.check().is_ok()
    };
    match location.walk(add) {
        Some(Ok(())) => return workers.check().map(|()| all),
        Some(Err(error)) if !error.is_denial() => return Err(error),
        None if location.can_list() => {}
        // Of an array that can't be listed, only the metadata is known.
        _ => {
            let each =
                DOCUMENTS.map(|name| Fingerprint::of_file(name, location.join(name).stamp().unwrap_or(None)));
            return Ok(each.into_iter().fold(Fingerprint::default(), Fingerprint::and));
        }
    }
    // An array that is overwritten from itself has the write's own files in it.
    let names = location.list()?.into_par_iter().filter(|name| name != PRIVATE_FOLDER);
    let within = names
        .map(|name| of_tree(&location.join(&name), &format!("{path}/{name}"), except, workers))
        .try_reduce(Fingerprint::default, |a, b| Ok(a.and(b)))?;
    // A chunk that is set to fill is removed, which only its folder's time shows.
    Ok(within.and(Fingerprint { hash: 0, newest: location.stamp()?.map_or(0, |stamp| stamp.modified) }))
}

//! Detects changes to a source's files without reading them.

use parking_lot::Mutex;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::base::{Error, ErrorKind, Result, Workers};
use crate::formats::SourceInfo;
use crate::storage::{DOCUMENTS, EntryKind, FileStamp, Location, PRIVATE_FOLDER, Snapshot};

/// A source may consist of thousands of arrays, and each listing takes memory.
const MAX_LISTINGS: usize = 8;

/// The files, and folders of files, that hold a source's pixels.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SourceFiles {
    pub origin: String,
    paths: Vec<Location>,
    series: usize,
}

/// Lets the checks at the start of a job share one listing of each source in a bucket.
#[derive(Default)]
pub(crate) struct SourceListings(Mutex<Vec<Snapshot>>);

impl SourceListings {
    /// Returns `folder`, as a location that is listed only once.
    pub fn of(&self, folder: &Location) -> Location {
        let mut snapshots = self.0.lock();
        if let Some(snapshot) = snapshots.iter().find(|snapshot| snapshot.location == *folder) {
            return snapshot.location.clone();
        }
        if !folder.is_remote() || snapshots.len() == MAX_LISTINGS {
            return folder.clone();
        }
        let snapshot = Snapshot::new(folder);
        let location = snapshot.location.clone();
        snapshots.push(snapshot);
        location
    }
}

/// A summary of the files' names, sizes and modification times.
#[derive(Clone, Copy, Default)]
pub(crate) struct Fingerprint {
    /// The hash also covers the series, but not the folder that the source is in.
    pub hash: u64,
    /// The latest time that a file was changed or removed, not counting Zarr metadata.
    pub newest: u64,
}

impl Fingerprint {
    fn of_file(path: &str, stamp: Option<FileStamp>) -> Self {
        let (len, modified) = stamp.map_or((0, 0), |stamp| (stamp.len, stamp.modified));
        let is_document = DOCUMENTS.iter().any(|name| path.ends_with(name));
        let hash = XxHash3_64::oneshot(format!("{path} {len} {modified}").as_bytes());
        Self { hash, newest: if is_document { 0 } else { modified } }
    }

    fn combine(self, other: Self) -> Self {
        Self { hash: self.hash ^ other.hash, newest: self.newest.max(other.newest) }
    }
}

impl SourceFiles {
    pub fn of(source: &SourceInfo) -> Option<Self> {
        let SourceInfo { origin, files, series, .. } = source;
        (!files.is_empty()).then(|| Self { origin: origin.clone(), paths: files.clone(), series: *series })
    }

    pub fn seen_through(&self, listings: &SourceListings) -> Self {
        let [folder] = &self.paths[..] else { return self.clone() };
        Self { paths: vec![listings.of(folder)], ..self.clone() }
    }

    /// Returns the uncertainty of the modification times, in nanoseconds.
    pub fn time_error(&self) -> u64 {
        self.paths[0].capabilities().time_error
    }

    /// Returns whether `file` is one of several files that make up the source.
    pub fn has_file(&self, file: &str) -> bool {
        let is_within = |path: &Location| {
            file.strip_prefix(&path.to_string()).is_some_and(|rest| rest.starts_with(['/', '\\']))
        };
        self.paths.iter().any(|path| is_within(path) || self.paths.len() > 1 && path.to_string() == file)
    }

    pub fn changed_error(&self) -> Error {
        let problem = "it was changed while it was read. Wait until the source is complete";
        Error::new(ErrorKind::Io, problem).at(&self.origin)
    }

    pub fn fingerprint(&self, except: &[String], workers: &Workers) -> Result<Fingerprint> {
        let paths = self.paths.par_iter().enumerate();
        let each = paths.map(|(number, path)| {
            fingerprint_tree(path, &format!("{}-{number}", self.series), except, workers)
        });
        each.try_reduce(Fingerprint::default, |a, b| Ok(a.combine(b)))
    }
}

fn fingerprint_tree(
    location: &Location,
    path: &str,
    except: &[String],
    workers: &Workers,
) -> Result<Fingerprint> {
    workers.check()?;
    let is_left_out = |file: &Location| !except.is_empty() && except.contains(&file.to_string());
    let mut all = Fingerprint::default();
    if is_left_out(location) {
        return Ok(all);
    }
    // In a bucket, one request recognises a file.
    if let Some(stamp) =
        (location.is_remote() && location.can_list()).then(|| location.stamp().ok()?).flatten()
    {
        return Ok(Fingerprint::of_file(path, Some(stamp)));
    }
    if location.kind()? != Some(EntryKind::Folder) {
        return Ok(Fingerprint::of_file(path, location.stamp()?));
    }
    let add = |within: String, stamp| {
        if !within.starts_with(PRIVATE_FOLDER) && !is_left_out(&location.join(&within)) {
            all = all.combine(Fingerprint::of_file(&format!("{path}/{within}"), Some(stamp)));
        }
        workers.check().is_ok()
    };
    match location.walk(add) {
        Some(Ok(())) => return workers.check().map(|()| all),
        Some(Err(error)) if !error.lacks_right() => return Err(error),
        None if location.can_list() => {}
        // If an array can't be listed, only its metadata files can be checked.
        _ => {
            let each =
                DOCUMENTS.map(|name| Fingerprint::of_file(name, location.join(name).stamp().unwrap_or(None)));
            return Ok(each.into_iter().fold(Fingerprint::default(), Fingerprint::combine));
        }
    }
    // An array that is overwritten from itself contains the write's private files.
    let names = location.list()?.into_par_iter().filter(|name| name != PRIVATE_FOLDER);
    let within = names
        .map(|name| fingerprint_tree(&location.join(&name), &format!("{path}/{name}"), except, workers))
        .try_reduce(Fingerprint::default, |a, b| Ok(a.combine(b)))?;
    // A chunk that is set to the fill value is removed, and only its folder's time shows that.
    Ok(within.combine(Fingerprint { hash: 0, newest: location.stamp()?.map_or(0, |stamp| stamp.modified) }))
}

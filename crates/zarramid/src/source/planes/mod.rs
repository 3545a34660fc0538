//! Pictures in files of their own that make up one image: a folder, a glob, or a pattern with `{z}` and the like.
//!
//! A [`pattern`] or the [`names`] themselves give each file its labels, [`lattice`] checks that those fill
//! a grid, and the [`stack`] reads them.

mod lattice;
mod names;
mod number;
mod pattern;
mod stack;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::choice::{Summary, Wanted, choose};
use super::open::{Found, all_in_file};
use crate::error::{Error, ErrorKind, Result, refuse};
use crate::ngff::AxisName;
use crate::store::{Kind, Location};
use crate::zarr::is_litter;
use lattice::Lattice;
use number::natural;
use stack::Stack;

/// What a part of a file's name stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Series,
    Axis(AxisName),
    /// An order, along an axis that has to be guessed.
    Unnamed,
}

/// Files, each with a label for each key.
struct Labelled {
    keys: Vec<Key>,
    files: Vec<(Location, Vec<String>)>,
    notices: Vec<String>,
}

/// The TIFFs of a folder, or else its PNGs; `None` if it has neither.
pub(super) fn in_folder(folder: &Location, wanted: Wanted) -> Result<Option<Vec<Found>>> {
    let names = folder.list()?;
    if names.iter().any(|name| name == "MeasurementData.mlf") {
        let problem = "this is a microscope's plate. Convert it with write_plate or `zarramid convert`";
        return Err(Error::format(folder, problem));
    }
    let with = |extensions: &[&str]| {
        let fits = |name: &&String| {
            name.rsplit_once('.')
                .is_some_and(|(_, own)| extensions.iter().any(|it| own.eq_ignore_ascii_case(it)))
        };
        let files = folder
            .only(Kind::File, names.iter().filter(|name| !is_hidden(name)).filter(fits).cloned().collect());
        Some(Vec::from_iter(files.iter().map(|name| folder.join(name)))).filter(|files| !files.is_empty())
    };
    with(&["tif", "tiff"])
        .or_else(|| with(&["png"]))
        .map(|files| unlabelled(folder, files, wanted))
        .transpose()
}

/// The files that fit a glob or a pattern; `None` if `location` is neither.
pub(super) fn matching(location: &Location, wanted: Wanted) -> Result<Option<Vec<Found>>> {
    let Some(labelled) = pattern::expand(location)? else { return Ok(None) };
    if labelled.files.is_empty() {
        return Err(Error::new(
            ErrorKind::NotFound,
            "it does not exist, and no file fits it. Check the path",
        )
        .about(location));
    }
    let files = Vec::from_iter(labelled.files.iter().map(|(file, _)| file.clone()));
    match labelled.keys.is_empty() {
        true => unlabelled(location, files, wanted).map(Some),
        false => {
            as_one_file(&files, wanted)?.map_or_else(|| stacked(location, labelled, wanted), Ok).map(Some)
        }
    }
}

/// Files that were named one by one, as a shell does for a glob.
pub(super) fn listed(paths: &[Location], wanted: Wanted) -> Result<Vec<Found>> {
    let files = Vec::from_iter(paths.iter().filter(|file| !is_litter(&file.name())).cloned());
    let Some(folder) = files.first().and_then(Location::parent) else {
        refuse!("there is no source. Give a path")
    };
    if let Some(other) = files.iter().find(|file| matches!(file.kind(), Ok(Some(Kind::Folder)))) {
        refuse!(
            "{other}: it is a folder, and of several sources each must be a picture. Give one source and one destination"
        );
    }
    unlabelled(&folder, files, wanted)
}

/// What a folder or a glob doesn't take in.
fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || is_litter(name)
}

fn unlabelled(origin: &Location, mut files: Vec<Location>, wanted: Wanted) -> Result<Vec<Found>> {
    files.sort_by_cached_key(|file| natural(&file.to_string()));
    match as_one_file(&files, wanted)? {
        Some(found) => Ok(found),
        None => stacked(origin, names::label(origin, &files)?, wanted),
    }
}

/// What the first file holds, if it is alone or its own metadata takes in all the others.
fn as_one_file(files: &[Location], wanted: Wanted) -> Result<Option<Vec<Found>>> {
    let first = &files[0];
    let sources = Vec::from_iter(all_in_file(first, Wanted::All)?.into_iter().map(Found::into_source));
    let taken =
        HashSet::<_>::from_iter(sources.iter().flat_map(|source| &source.info().files).map(Location::path));
    let is_all = files[1..].iter().all(|file| file != first && taken.contains(file.path()));
    is_all.then(|| all_in_file(first, wanted)).transpose()
}

fn stacked(
    origin: &Location,
    Labelled { mut keys, files, notices }: Labelled,
    wanted: Wanted,
) -> Result<Vec<Found>> {
    let (at, mut by_series) =
        (keys.iter().position(|&key| key == Key::Series), BTreeMap::<_, (_, Vec<_>)>::new());
    keys.retain(|&key| key != Key::Series);
    for (file, mut labels) in files {
        let name = at.map(|at| labels.remove(at));
        by_series.entry(name.as_deref().map(natural)).or_insert((name, Vec::new())).1.push((file, labels));
    }
    let summary = |(name, _): &(Option<String>, _)| Summary { name: name.clone(), ..Summary::default() };
    let chosen = choose(origin, wanted, by_series.into_values().collect(), summary)?;
    let stack = |((name, files), number)| {
        let lattice = Lattice::of(origin, Labelled { keys: keys.clone(), files, notices: notices.clone() })?;
        Ok(Found::Picture(Arc::new(Stack::new(origin, lattice, name, number)?), "stack of files"))
    };
    chosen.into_iter().zip(wanted.first()..).map(stack).collect()
}

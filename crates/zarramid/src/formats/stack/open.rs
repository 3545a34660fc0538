//! Finding the files of a stack, and opening them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::file_grid::FileGrid;
use super::labelled::{Key, Labelled, is_hidden};
use super::number::natural;
use super::stack::Stack;
use super::{names, pattern};
use crate::base::{Error, ErrorKind, Result, refuse};
use crate::formats::choice::{SeriesChoice, SeriesSummary, choose};
use crate::formats::open::{Found, all_in_file};
use crate::storage::{EntryKind, Location, is_ignored};

/// The TIFFs of a folder, or else its PNGs; `None` if it has neither.
pub(crate) fn in_folder(folder: &Location, wanted: SeriesChoice) -> Result<Option<Vec<Found>>> {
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
        let files = folder.only(
            EntryKind::File,
            names.iter().filter(|name| !is_hidden(name)).filter(fits).cloned().collect(),
        );
        Some(Vec::from_iter(files.iter().map(|name| folder.join(name)))).filter(|files| !files.is_empty())
    };
    with(&["tif", "tiff"])
        .or_else(|| with(&["png"]))
        .map(|files| unlabelled(folder, files, wanted))
        .transpose()
}

/// The files that fit a glob or a pattern; `None` if `location` is neither.
pub(crate) fn matching(location: &Location, wanted: SeriesChoice) -> Result<Option<Vec<Found>>> {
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
pub(crate) fn listed(paths: &[Location], wanted: SeriesChoice) -> Result<Vec<Found>> {
    let files = Vec::from_iter(paths.iter().filter(|file| !is_ignored(&file.name())).cloned());
    let Some(folder) = files.first().and_then(Location::parent) else {
        refuse!("there is no source. Give a path")
    };
    if let Some(other) = files.iter().find(|file| matches!(file.kind(), Ok(Some(EntryKind::Folder)))) {
        refuse!(
            "{other}: it is a folder, and of several sources each must be a picture. Give one source and one destination"
        );
    }
    unlabelled(&folder, files, wanted)
}

fn unlabelled(origin: &Location, mut files: Vec<Location>, wanted: SeriesChoice) -> Result<Vec<Found>> {
    files.sort_by_cached_key(|file| natural(&file.to_string()));
    match as_one_file(&files, wanted)? {
        Some(found) => Ok(found),
        None => stacked(origin, names::label(origin, &files)?, wanted),
    }
}

/// What the first file holds, if it is alone or its own metadata takes in all the others.
fn as_one_file(files: &[Location], wanted: SeriesChoice) -> Result<Option<Vec<Found>>> {
    let first = &files[0];
    let sources = Vec::from_iter(all_in_file(first, SeriesChoice::All)?.into_iter().map(Found::into_source));
    let taken =
        HashSet::<_>::from_iter(sources.iter().flat_map(|source| &source.info().files).map(Location::path));
    let is_all = files[1..].iter().all(|file| file != first && taken.contains(file.path()));
    is_all.then(|| all_in_file(first, wanted)).transpose()
}

fn stacked(
    origin: &Location,
    Labelled { mut keys, files, notices }: Labelled,
    wanted: SeriesChoice,
) -> Result<Vec<Found>> {
    let (at, mut by_series) =
        (keys.iter().position(|&key| key == Key::Series), BTreeMap::<_, (_, Vec<_>)>::new());
    keys.retain(|&key| key != Key::Series);
    for (file, mut labels) in files {
        let name = at.map(|at| labels.remove(at));
        by_series.entry(name.as_deref().map(natural)).or_insert((name, Vec::new())).1.push((file, labels));
    }
    let summary =
        |(name, _): &(Option<String>, _)| SeriesSummary { name: name.clone(), ..SeriesSummary::default() };
    let chosen = choose(origin, wanted, by_series.into_values().collect(), summary)?;
    let stack = |((name, files), number)| {
        let lattice = FileGrid::of(origin, Labelled { keys: keys.clone(), files, notices: notices.clone() })?;
        Ok(Found::Picture(Arc::new(Stack::new(origin, lattice, name, number)?), "stack of files"))
    };
    chosen.into_iter().zip(wanted.first()..).map(stack).collect()
}

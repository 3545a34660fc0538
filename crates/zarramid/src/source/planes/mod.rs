//! Pictures in files of their own that make up one image: a folder, a glob, or a pattern with `{z}` and the like.
//!
//! A [`pattern`] or the [`names`] themselves give each file its labels, [`lattice`] checks that those fill
//! a grid, and the [`stack`] reads them.

mod lattice;
mod names;
mod pattern;
mod stack;

use std::{collections::HashSet, sync::Arc};

use super::choice::{Summary, choose};
use super::{Found, in_file};
use crate::error::{Error, ErrorKind, Result, refuse};
use crate::ngff::AxisName;
use crate::store::{Kind, Location};
use lattice::Lattice;
use names::natural;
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
pub(super) fn in_folder(folder: &Location, series: Option<usize>) -> Result<Option<Found>> {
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
        let files = names.iter().filter(|name| !is_litter(name)).filter(fits).map(|name| folder.join(name));
        Some(Vec::from_iter(files.filter(|file| !matches!(file.kind(), Ok(Some(Kind::Folder))))))
            .filter(|files| !files.is_empty())
    };
    with(&["tif", "tiff"])
        .or_else(|| with(&["png"]))
        .map(|files| unlabelled(folder, files, series))
        .transpose()
}

/// The files that fit a glob or a pattern; `None` if `location` is neither.
pub(super) fn matching(location: &Location, series: Option<usize>) -> Result<Option<Found>> {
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
        true => unlabelled(location, files, series).map(Some),
        false => {
            as_one_file(&files, series)?.map_or_else(|| stacked(location, labelled, series), Ok).map(Some)
        }
    }
}

/// Files that were named one by one, as a shell does for a glob.
pub(super) fn listed(files: &[Location], series: Option<usize>) -> Result<Found> {
    let Some(folder) = files.first().and_then(Location::parent) else {
        refuse!("there is no source. Give a path")
    };
    unlabelled(&folder, files.iter().filter(|file| !is_litter(&file.name())).cloned().collect(), series)
}

/// What file managers leave in folders, such as `.DS_Store` and `._a.tif`.
fn is_litter(name: &str) -> bool {
    name.starts_with('.')
        || ["Thumbs.db", "desktop.ini", "__MACOSX"].iter().any(|it| name.eq_ignore_ascii_case(it))
}

fn unlabelled(origin: &Location, mut files: Vec<Location>, series: Option<usize>) -> Result<Found> {
    files.sort_by_cached_key(|file| natural(&file.to_string()));
    match as_one_file(&files, series)? {
        Some(found) => Ok(found),
        None => stacked(origin, names::label(origin, files)?, series),
    }
}

/// What the first file holds, if it is alone or its own metadata takes in all the others.
fn as_one_file(files: &[Location], series: Option<usize>) -> Result<Option<Found>> {
    let Some(first) = files.first().map(Location::path) else { refuse!("there is no source. Give a path") };
    let mut others = HashSet::<_>::from_iter(files[1..].iter().map(|file| file.path().to_owned()));
    let count = match in_file(first, None) {
        Ok(_) => 1,
        Err(error) => error.several().ok_or(error)?,
    };
    for number in 0..count {
        if !others.is_empty() {
            let source = in_file(first, (count > 1).then_some(number))?.into_source();
            source.info().files.iter().for_each(|file| _ = others.remove(file));
        }
    }
    others.is_empty().then(|| super::find(&files[0], series)).transpose()
}

fn stacked(origin: &Location, mut labelled: Labelled, series: Option<usize>) -> Result<Found> {
    let mut names = vec![None];
    let at = labelled.keys.iter().position(|&key| key == Key::Series);
    if let Some(at) = at {
        names = labelled.files.iter().map(|(_, labels)| Some(labels[at].clone())).collect();
        names.sort_by_cached_key(|name| name.as_deref().map(natural));
        names.dedup();
    }
    let name = choose(origin, series, names, |name| Summary { name: name.clone(), ..Summary::default() })?;
    if let Some(at) = at {
        labelled.keys.remove(at);
        labelled.files.retain_mut(|(_, labels)| Some(labels.remove(at)) == name);
    }
    Ok(Found::Tiff(Arc::new(Stack::new(origin, Lattice::of(origin, labelled)?, name, series.unwrap_or(0))?)))
}

//! Finding the files of a stack, and opening them.

use std::collections::{BTreeMap, HashSet};

use super::file_grid::FileGrid;
use super::files::Stack;
use super::labelled::{LabelledFiles, NameField, is_hidden};
use super::names;
use super::number::natural;
use super::pattern::expand;
use crate::base::{Error, ErrorKind, Result, refuse};
use crate::formats::choice::{SeriesChoice, SeriesSummary, choose};
use crate::formats::dataset::Dataset;
use crate::formats::format::{Format, FormatInfo, Formats, OpenRequest};
use crate::formats::input::{Input, has_extension};
use crate::storage::{EntryKind, Location, is_ignored};

pub(crate) struct StackFormat;

impl Format for StackFormat {
    fn info(&self) -> FormatInfo {
        FormatInfo {
            name: "stack of files",
            extensions: &[],
            description: "A folder, a glob, or a pattern such as img_t{t}_z{z}.tif, with a file for each plane or stack",
            stacks: false,
        }
    }

    fn recognizes(&self, input: &Input) -> Result<bool> {
        Ok(!matches!(input, Input::File(..)))
    }

    fn open(&self, input: Input, request: OpenRequest) -> Result<Dataset> {
        match &input {
            Input::Several(paths) => listed(paths, request),
            Input::Folder(folder, _) => unlabelled(
                folder,
                in_folder(folder, request.formats)?.ok_or_else(|| request.unsupported(&input))?,
                request,
            ),
            _ => matching(input.location(), request),
        }
    }
}

/// The files in a folder that are of the first format with any; `None` if no format has any.
fn in_folder(folder: &Location, formats: Formats) -> Result<Option<Vec<Location>>> {
    let names = folder.list()?;
    let files_of = |FormatInfo { extensions, .. }| {
        let fitting = names.iter().filter(|name| !is_hidden(name) && has_extension(name, extensions));
        Vec::from_iter(
            folder.only(EntryKind::File, fitting.cloned().collect()).iter().map(|name| folder.join(name)),
        )
    };
    Ok(formats
        .iter()
        .map(|format| format.info())
        .filter(|info| info.stacks)
        .map(files_of)
        .find(|files| !files.is_empty()))
}

/// The files that fit a glob or a pattern.
fn matching(location: &Location, request: OpenRequest) -> Result<Dataset> {
    let labelled = expand(location)?.ok_or_else(|| Error::absent(location))?;
    if labelled.files.is_empty() {
        let problem = "it does not exist, and no file fits it. Check the path";
        return Err(Error::new(ErrorKind::NotFound, problem).at(location));
    }
    let files = Vec::from_iter(labelled.files.iter().map(|(file, _)| file.clone()));
    match labelled.keys.is_empty() {
        true => unlabelled(location, files, request),
        false => as_one_file(&files, request)?.map_or_else(|| stacked(location, labelled, request), Ok),
    }
}

/// Files that were named one by one, as a shell does for a glob.
fn listed(paths: &[Location], request: OpenRequest) -> Result<Dataset> {
    let files = Vec::from_iter(paths.iter().filter(|file| !is_ignored(&file.name())).cloned());
    let Some(folder) = files.first().and_then(Location::parent) else {
        refuse!("there is no source. Give a path")
    };
    if let Some(other) = files.iter().find(|file| matches!(file.kind(), Ok(Some(EntryKind::Folder)))) {
        refuse!(
            other,
            "it is a folder, and of several sources each must be a picture. Give one source and one destination"
        );
    }
    unlabelled(&folder, files, request)
}

fn unlabelled(origin: &Location, mut files: Vec<Location>, request: OpenRequest) -> Result<Dataset> {
    files.sort_by_cached_key(|file| natural(&file.to_string()));
    match as_one_file(&files, request)? {
        Some(found) => Ok(found),
        None => stacked(origin, names::label(origin, &files)?, request),
    }
}

/// What the first file holds, if it is alone or its own metadata takes in all the others.
fn as_one_file(files: &[Location], request: OpenRequest) -> Result<Option<Dataset>> {
    let first = &files[0];
    let sources = OpenRequest { series: SeriesChoice::All, ..request }.open_file(first)?;
    let taken = HashSet::<_>::from_iter(
        sources.iter().flat_map(|series| &series.source.info().files).map(Location::path),
    );
    let is_all = files[1..].iter().all(|file| file != first && taken.contains(file.path()));
    is_all
        .then(|| {
            let input = Input::file(first)?;
            request.require_format(&input)?.open(input, request)
        })
        .transpose()
}

fn stacked(
    origin: &Location,
    LabelledFiles { mut keys, files, notices }: LabelledFiles,
    request: OpenRequest,
) -> Result<Dataset> {
    let (at, mut by_series) =
        (keys.iter().position(|&key| key == NameField::Series), BTreeMap::<_, (_, Vec<_>)>::new());
    keys.retain(|&key| key != NameField::Series);
    for (file, mut labels) in files {
        let name = at.map(|at| labels.remove(at));
        by_series.entry(name.as_deref().map(natural)).or_insert((name, Vec::new())).1.push((file, labels));
    }
    let summary =
        |(name, _): &(Option<String>, _)| SeriesSummary { name: name.clone(), ..SeriesSummary::default() };
    let chosen = choose(origin, request.series, by_series.into_values().collect(), summary)?;
    let stack = |((name, files), number)| {
        let lattice =
            FileGrid::of(origin, LabelledFiles { keys: keys.clone(), files, notices: notices.clone() })?;
        Stack::open(origin, lattice, name, number, request.formats)
    };
    chosen
        .into_iter()
        .zip(request.series.first()..)
        .map(stack)
        .collect::<Result<Vec<_>>>()
        .map(Dataset::images)
}

//! Finds the files of a stack, and opens them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::file_grid::FileGrid;
use super::files::Stack;
use super::labelled::{LabelledFiles, NameField, is_hidden};
use super::names;
use super::number::natural_key;
use super::pattern::expand;
use crate::base::{Error, ErrorKind, Result, refuse};
use crate::formats::choice::{SeriesChoice, SeriesSummary, choose};
use crate::formats::dataset::Dataset;
use crate::formats::format::{Format, FormatInfo, OpenRequest};
use crate::formats::input::{Input, has_extension};
use crate::formats::reopened::{RecentFiles, open_each};
use crate::storage::{EntryKind, Location, is_ignored};

pub(crate) struct StackFormat;

impl Format for StackFormat {
    fn info(&self) -> FormatInfo {
        FormatInfo {
            name: "stack of files",
            extensions: &[],
            description: "A folder, a glob, or a pattern such as img_t{t}_z{z}.tif, \
                          with a file for each plane or stack",
            stacks: false,
        }
    }

    fn recognizes(&self, input: &Input) -> Result<bool> {
        Ok(!matches!(input, Input::File(..)))
    }

    fn open(&self, input: Input, request: OpenRequest) -> Result<Dataset> {
        match &input {
            Input::Several(paths) => open_listed(paths, request),
            Input::Folder(folder, _) => {
                let files = list_files(folder, request)?.ok_or_else(|| request.unsupported(&input))?;
                open_unlabelled(folder, files, request)
            }
            _ => open_pattern(input.location(), request),
        }
    }
}

/// Lists the files in `folder` of the first stackable format that has any there. Tiles may be of any format.
fn list_files(folder: &Location, request: OpenRequest) -> Result<Option<Vec<Location>>> {
    let names = folder.list()?;
    let (stackable, others): (Vec<_>, Vec<_>) =
        request.formats.iter().map(|format| format.info()).partition(|info| info.stacks);
    let others = others.into_iter().filter(|info| request.wants_tiles && info.extensions != ["xml"]);
    for FormatInfo { extensions, stacks, .. } in stackable.into_iter().chain(others) {
        let fitting = names
            .iter()
            .filter(|name| !is_hidden(name) && !names::is_thumbnail(name) && has_extension(name, extensions));
        let fitting = fitting.cloned().collect();
        let files = if stacks { folder.filter_by_kind(EntryKind::File, fitting)? } else { fitting };
        if !files.is_empty() {
            return Ok(Some(files.iter().map(|name| folder.join(name)).collect()));
        }
    }
    Ok(None)
}

fn open_pattern(location: &Location, request: OpenRequest) -> Result<Dataset> {
    let labelled = expand(location, request.wants_tiles)?.ok_or_else(|| Error::not_found(location))?;
    if labelled.files.is_empty() {
        let problem = "it does not exist, and no file fits it. Check the path";
        return Err(Error::new(ErrorKind::NotFound, problem).at(location));
    }
    let files = Vec::from_iter(labelled.files.iter().map(|(file, _)| file.clone()));
    if labelled.keys.is_empty() {
        return open_unlabelled(location, files, request);
    }
    match open_as_one_file(&files, request)? {
        Some(dataset) => Ok(dataset),
        None => open_labelled(location, labelled, request),
    }
}

/// Opens files that were given one by one, as when the shell expands a glob.
fn open_listed(paths: &[Location], request: OpenRequest) -> Result<Dataset> {
    let files = Vec::from_iter(paths.iter().filter(|file| !is_ignored(&file.name())).cloned());
    let Some(folder) = files.first().and_then(Location::parent) else {
        refuse!("there is no source. Give a path")
    };
    if let Some(other) = files.iter().find(|file| matches!(file.kind(), Ok(Some(EntryKind::Folder)))) {
        if request.wants_tiles {
            return open_as_tiles(&folder, &files, request);
        }
        refuse!(
            other,
            "it is a folder, and only image files can be stacked. Give one source and one destination"
        );
    }
    open_unlabelled(&folder, files, request)
}

fn open_unlabelled(origin: &Location, mut files: Vec<Location>, request: OpenRequest) -> Result<Dataset> {
    files.sort_by_cached_key(|file| natural_key(&file.to_string()));
    if request.wants_tiles {
        // Only names that tell both the position and the plane make a stack for each tile.
        let is_stack = |it: &LabelledFiles| it.keys.len() > 1 && it.keys.contains(&NameField::Series);
        let is_set = files.len() == 1
            || request.open_file(&files[0]).is_ok_and(|all| all[0].source.info().files.len() > 1);
        return match names::label(origin, &files).ok().filter(|it| is_stack(it) && !is_set) {
            Some(labelled) => open_labelled(origin, labelled, request),
            None => open_as_tiles(origin, &files, request),
        };
    }
    match open_as_one_file(&files, request)? {
        Some(dataset) => Ok(dataset),
        None => open_labelled(origin, names::label(origin, &files)?, request),
    }
}

fn open_as_tiles(origin: &Location, paths: &[Location], request: OpenRequest) -> Result<Dataset> {
    let all = open_each(paths, OpenRequest { series: SeriesChoice::All, ..request })?
        .into_iter()
        .flatten()
        .collect();
    choose(origin, request.series, all, |series| series.source.info().into()).map(Dataset::Images)
}

/// Returns the files that a glob matches.
pub(crate) fn glob(pattern: &Location) -> Result<Vec<Location>> {
    Ok(expand(pattern, true)?.into_iter().flat_map(|found| found.files).map(|(file, _)| file).collect())
}

/// Opens the first file if it is the only one, or if its metadata refers to all the others.
fn open_as_one_file(files: &[Location], request: OpenRequest) -> Result<Option<Dataset>> {
    let first = &files[0];
    let sources = OpenRequest { series: SeriesChoice::All, ..request }.open_file(first)?;
    let referenced = HashSet::<_>::from_iter(
        sources.iter().flat_map(|series| &series.source.info().files).map(Location::path),
    );
    if !files[1..].iter().all(|file| file != first && referenced.contains(file.path())) {
        return Ok(None);
    }
    let input = Input::file(first)?;
    request.require_format(&input)?.open(input, request).map(Some)
}

/// Groups the files by series, and opens a stack for each requested series.
fn open_labelled(
    origin: &Location,
    LabelledFiles { mut keys, files, notices }: LabelledFiles,
    request: OpenRequest,
) -> Result<Dataset> {
    let series_key = keys.iter().position(|&key| key == NameField::Series);
    let mut by_series = BTreeMap::<_, (_, Vec<_>)>::new();
    keys.retain(|&key| key != NameField::Series);
    for (file, mut labels) in files {
        let name = series_key.map(|at| labels.remove(at));
        by_series
            .entry(name.as_deref().map(natural_key))
            .or_insert((name, Vec::new()))
            .1
            .push((file, labels));
    }
    let summary =
        |(name, _): &(Option<String>, _)| SeriesSummary { name: name.clone(), ..SeriesSummary::default() };
    let chosen = choose(origin, request.series, by_series.into_values().collect(), summary)?;
    let recent = Arc::<RecentFiles>::default();
    let stack = |((name, files), number)| {
        let labelled = LabelledFiles { keys: keys.clone(), files, notices: notices.clone() };
        Stack::open(origin, FileGrid::new(origin, labelled)?, name, number, request, recent.clone())
    };
    chosen
        .into_iter()
        .zip(request.series.first()..)
        .map(stack)
        .collect::<Result<Vec<_>>>()
        .map(Dataset::images)
}

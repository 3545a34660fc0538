//! Walks files and folders, and gives each file to the dataset that it belongs to.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use super::inspect::{DatasetKind, DatasetOutline, outline, recognize, stem};
use crate::base::{Error, ErrorKind, Monitor, Result};
use crate::formats::choice::SeriesChoice;
use crate::formats::format::{Format, OpenRequest};
use crate::formats::input::{Input, has_extension};
use crate::formats::list::FORMATS;
use crate::formats::plate::FieldLayout;
use crate::formats::stack::glob;
use crate::storage::{EntryKind, Location, is_ignored};

/// A dataset, or a file that should be one and can't be opened.
pub(crate) struct FoundDataset {
    pub location: Location,
    /// The folders that lead to it from the source that was given, and then its name without the extension.
    pub names: Vec<String>,
    pub outline: Result<DatasetOutline>,
}

/// What a search has found.
#[derive(Default)]
pub(crate) struct Discovery {
    pub datasets: Vec<FoundDataset>,
    /// The number of files that belong to no dataset, by their extension in lower case.
    pub passed_over: HashMap<String, usize>,
}

/// Searches `sources`. The OME-Zarr folders in `results` are left out.
pub(crate) fn discover(
    sources: &[Location],
    results: &Location,
    lenient: bool,
    fields: FieldLayout,
    monitor: &mut dyn Monitor,
) -> Result<Discovery> {
    let mut paths = Vec::new();
    for source in sources {
        let matches = if source.exists()? { vec![source.clone()] } else { glob(source)? };
        if matches.is_empty() {
            return Err(Error::not_found(source));
        }
        paths.extend(matches);
    }
    let request = OpenRequest::new(SeriesChoice::All, lenient, FORMATS);
    let mut search = DatasetSearch { request, fields, results, monitor, state: SearchState::default() };
    search.visit_all(paths, None, Surroundings::default())?;

    let SearchState { found, others, owners, .. } = search.state;
    let mut discovery = Discovery {
        datasets: found.into_iter().flatten().map(|(it, _)| it).collect(),
        ..Discovery::default()
    };
    for file in others.iter().filter(|file| !owners.contains_key(file.path())) {
        let extension = file.path().extension().unwrap_or_default().to_string_lossy().to_lowercase();
        *discovery.passed_over.entry(extension).or_default() += 1;
    }
    Ok(discovery)
}

struct DatasetSearch<'a> {
    request: OpenRequest,
    fields: FieldLayout,
    results: &'a Location,
    monitor: &'a mut dyn Monitor,
    state: SearchState,
}

#[derive(Default)]
struct SearchState {
    /// Each dataset with the number of its files, or `None` if it has turned out to be part of a later one.
    found: Vec<Option<(FoundDataset, usize)>>,
    /// The files that are no images.
    others: Vec<Location>,
    /// The folders that were visited, without their links, which may form a loop.
    seen: HashSet<PathBuf>,
    /// The folders that a microscope's plate has files in. They would look like plates of their own.
    plate_folders: HashSet<PathBuf>,
    /// For each file or folder that a dataset consists of, the number of the first such dataset.
    owners: HashMap<PathBuf, usize>,
}

/// What is known about the folder that a path is in.
#[derive(Clone, Copy, Default)]
struct Surroundings {
    is_in_results: bool,
    /// The format of the plate that the folder belongs to, if that can't be opened.
    broken_plate: Option<&'static dyn Format>,
}

impl SearchState {
    /// Adds a dataset. It replaces earlier ones that were only parts of it, opened on their own.
    fn add(&mut self, dataset: FoundDataset, files: Vec<Location>) {
        let is_measurement = dataset.outline.as_ref().is_ok_and(|it| it.kind == DatasetKind::Measurement);
        let mut files = BTreeSet::from_iter(files.iter().map(|file| file.path()));
        if is_measurement {
            let top = if files.contains(dataset.location.path()) {
                dataset.location.path().parent()
            } else {
                Some(dataset.location.path())
            };
            let folders = files.iter().flat_map(|file| {
                file.ancestors().skip(1).take_while(|it| top.is_some_and(|top| it.starts_with(top)))
            });
            self.plate_folders.extend(HashSet::<_>::from_iter(folders).into_iter().map(PathBuf::from));
        } else {
            files.insert(dataset.location.path());
        }
        let mut shared = HashMap::<_, usize>::new();
        files
            .iter()
            .filter_map(|&file| self.owners.get(file))
            .for_each(|&owner| *shared.entry(owner).or_default() += 1);
        for (owner, count) in shared {
            self.found[owner].take_if(|(_, own)| *own == count);
        }
        let (number, mut count) = (self.found.len(), 0);
        for file in files {
            let owner = self.owners.entry(file.into()).or_insert(number);
            *owner = if self.found.get(*owner).is_some_and(Option::is_some) { *owner } else { number };
            count += usize::from(*owner == number);
        }
        self.found.push(Some((dataset, count)));
    }
}

impl DatasetSearch<'_> {
    /// `folders` leads to `paths` from the source that was given. It is `None` for the sources themselves.
    fn visit_all(
        &mut self,
        paths: Vec<Location>,
        folders: Option<&[String]>,
        around: Surroundings,
    ) -> Result<()> {
        let Some(first) = paths.first() else { return Ok(()) };
        let is_folder =
            |path: &Location| Ok(!path.is_zip_path() && matches!(path.kind(), Ok(Some(EntryKind::Folder))));
        let mut entries = Vec::from_iter(first.each(&paths, is_folder)?.into_iter().zip(paths));
        // Files come first, since they may own the folders beside them.
        entries.sort_by_key(|&(is_folder, _)| is_folder);
        for (is_folder, path) in entries {
            self.monitor.listen()?;
            let real = || {
                path.local_path()
                    .and_then(|own| own.canonicalize().ok())
                    .unwrap_or_else(|| path.path().into())
            };
            let is_result = is_folder && around.is_in_results && path.name().ends_with(".ome.zarr");
            if !(is_result
                || self.state.owners.contains_key(path.path())
                || is_folder && !self.state.seen.insert(real()))
            {
                // A zip file is a store of its own.
                let path = if path.is_zip_path() { Location::new(&path)? } else { path };
                self.visit(&path, is_folder, folders, around)?;
            }
        }
        Ok(())
    }

    fn visit(
        &mut self,
        path: &Location,
        is_folder: bool,
        folders: Option<&[String]>,
        mut around: Surroundings,
    ) -> Result<()> {
        let name = path.name();
        let names = [folders.unwrap_or_default(), &[stem(&name, is_folder).into()]].concat();
        let within = folders.map_or(Vec::new(), |folders| [folders, std::slice::from_ref(&name)].concat());
        let found = |outline| FoundDataset { location: path.clone(), names: names.clone(), outline };
        let broken = around.broken_plate.take();
        let is_member = broken.is_some_and(|format| format.is_plate_member(&name));
        let recognized = match is_member || self.state.plate_folders.contains(path.path()) {
            true => Ok(None),
            false => recognize(path, self.request),
        };
        let (outcome, format) = match recognized {
            // The list of a plate that can't be opened has been reported with that plate.
            Ok(Some((format, _))) if !is_folder && broken.is_some_and(|it| it.info() == format.info()) => {
                return Ok(());
            }
            Ok(Some((format, input))) => (format.open(input, self.request).map(Some), Some(format)),
            other => (other.map(|_| None), None),
        };
        let descends = match outcome {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Err(error),
            Err(error) => {
                around.broken_plate =
                    format.filter(|format| is_folder && format.is_plate(&Input::Folder(path.clone(), None)));
                let lists = around
                    .broken_plate
                    .map(|format| self.lists_in(path, format))
                    .transpose()?
                    .unwrap_or_default();
                // Plates that share a folder are opened by their lists.
                match lists.len() {
                    2.. => self.visit_all(lists, Some(&within), Surroundings::default())?,
                    _ => self.state.add(found(Err(error)), Vec::new()),
                }
                around.broken_plate.is_some() && !has_extension(&name, &["zarr"])
            }
            Ok(None) => {
                around.broken_plate = broken.filter(|_| is_member);
                self.state.others.extend((!is_folder && !is_member).then(|| path.clone()));
                true
            }
            Ok(Some(dataset)) => {
                let (outline, files) = outline(dataset, self.fields);
                self.state.add(found(Ok(outline)), files);
                outline.kind == DatasetKind::Measurement
            }
        };
        if !(is_folder && descends) {
            return Ok(());
        }
        around.is_in_results |= path.is_same(self.results);
        match path.list() {
            Ok(entries) => {
                let entries = entries.iter().filter(|name| !is_ignored(name) && !name.starts_with('.'));
                self.visit_all(entries.map(|name| path.join(name)).collect(), Some(&within), around)
            }
            Err(error) => {
                self.state.add(found(Err(error)), Vec::new());
                Ok(())
            }
        }
    }

    /// Returns the files in `folder` that each list a plate of `format`.
    fn lists_in(&self, folder: &Location, format: &dyn Format) -> Result<Vec<Location>> {
        let named = folder
            .list()?
            .into_iter()
            .filter(|name| !is_ignored(name) && has_extension(name, format.info().extensions));
        let is_list =
            |file: &Location| Input::at(file).and_then(|input| format.recognizes(&input)).unwrap_or(false);
        Ok(named.map(|name| folder.join(&name)).filter(is_list).collect())
    }
}

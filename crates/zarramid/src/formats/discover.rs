//! Finds the datasets among files and in folders. The files of a set, or of a plate, are one dataset.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use super::choice::SeriesChoice;
use super::dataset::Dataset;
use super::format::{Format, OpenRequest};
use super::input::{Input, has_extension};
use super::list::FORMATS;
use super::plate::{PlateOrigin, WellContent};
use super::source::SourceInfo;
use super::stack::{StackFormat, glob};
use crate::base::{Error, ErrorKind, Monitor, Result, volume};
use crate::storage::{EntryKind, Location, PRIVATE_FOLDER, is_ignored};
use crate::zarr::{LAYOUT, is_image, is_plate, namespace};

/// A dataset, or a file that should be one and can't be opened.
pub(crate) struct FoundDataset {
    pub location: Location,
    /// The folders that lead to it from the source that was given, and then its name without the extension.
    pub names: Vec<String>,
    pub size: Result<DatasetSize>,
}

#[derive(Clone, Copy)]
pub(crate) struct DatasetSize {
    /// The uncompressed size. Of a plate, it is an estimate.
    pub pixel_bytes: u64,
    pub is_plate: bool,
    /// Whether it is an OME-Zarr plate, and so has no fields to place.
    pub is_stored: bool,
}

/// What a search has found.
#[derive(Default)]
pub(crate) struct Discovery {
    pub datasets: Vec<FoundDataset>,
    /// The number of files that belong to no dataset, by their extension in lower case.
    pub passed_over: HashMap<String, usize>,
}

/// Searches `sources`, but not the folder `excluded` within them.
pub(crate) fn discover(
    sources: &[Location],
    excluded: &Location,
    lenient: bool,
    monitor: &mut dyn Monitor,
) -> Result<Discovery> {
    let request = OpenRequest::new(SeriesChoice::All, lenient, FORMATS);
    let mut search = DatasetSearch {
        request,
        excluded,
        monitor,
        found: Vec::new(),
        others: Vec::new(),
        seen: HashSet::new(),
        owners: HashMap::new(),
        plate_folders: HashSet::new(),
    };
    for source in sources {
        let matches = if source.exists()? { vec![source.clone()] } else { glob(source)? };
        if matches.is_empty() {
            return Err(Error::not_found(source));
        }
        matches.iter().try_for_each(|path| search.visit(path, None))?;
    }

    // A file may have been opened on its own before the set that it belongs to.
    let DatasetSearch { found, others, owners, .. } = search;
    let is_own = |(number, found): &(usize, FoundDataset)| {
        owners.get(found.location.path()).is_none_or(|owner| owner == number)
    };
    let mut discovery = Discovery {
        datasets: found.into_iter().enumerate().filter(is_own).map(|(_, it)| it).collect(),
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
    excluded: &'a Location,
    monitor: &'a mut dyn Monitor,
    found: Vec<FoundDataset>,
    /// The files that are no images.
    others: Vec<Location>,
    /// The paths that were visited, without their links, which may form a loop.
    seen: HashSet<PathBuf>,
    /// The folders that a microscope's plate has files in. They would look like plates of their own.
    plate_folders: HashSet<PathBuf>,
    /// For each file or folder that a dataset consists of, the number of that dataset.
    owners: HashMap<PathBuf, usize>,
}

/// What a path turned out to be.
enum PathContents {
    Nothing,
    /// A dataset, with the files that it consists of. A folder may hold more than that if `has_others` is set.
    Dataset {
        size: DatasetSize,
        files: Vec<Location>,
        has_others: bool,
    },
}

impl DatasetSearch<'_> {
    /// `folders` leads to `path` from the source that was given. It is `None` for that source itself.
    fn visit(&mut self, path: &Location, folders: Option<&[String]>) -> Result<()> {
        self.monitor.listen()?;
        let real =
            path.local_path().and_then(|own| own.canonicalize().ok()).unwrap_or_else(|| path.path().into());
        if self.owners.contains_key(path.path()) || !self.seen.insert(real) {
            return Ok(());
        }
        let is_folder = matches!(path.kind(), Ok(Some(EntryKind::Folder))) && !path.is_zip_path();
        let names = [folders.unwrap_or_default(), &[stem(&path.name(), is_folder)]].concat();
        let outcome = self.inspect(path).and_then(|contents| {
            let descends = is_folder && !matches!(contents, PathContents::Dataset { has_others: false, .. });
            Ok((contents, if descends { path.list()? } else { Vec::new() }))
        });
        let entries = match outcome {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Err(error),
            Err(error) => {
                self.found.push(FoundDataset { location: path.clone(), names, size: Err(error) });
                return Ok(());
            }
            Ok((PathContents::Nothing, entries)) => {
                self.others.extend((!is_folder).then(|| path.clone()));
                entries
            }
            Ok((PathContents::Dataset { size, files, .. }, entries)) => {
                let folders =
                    files.iter().filter(|_| size.is_plate).flat_map(|file| file.path().ancestors().skip(1));
                for folder in folders.filter(|folder| folder.starts_with(path.path())) {
                    if !self.plate_folders.contains(folder) {
                        self.plate_folders.insert(folder.into());
                    }
                }
                self.owners.extend(files.iter().map(|file| (file.path().into(), self.found.len())));
                self.found.push(FoundDataset { location: path.clone(), names, size: Ok(size) });
                entries
            }
        };

        // Files come first, since they may own the folders beside them.
        let within = folders.map_or(Vec::new(), |folders| [folders, &[path.name()]].concat());
        let entries =
            Vec::from_iter(entries.into_iter().filter(|name| !is_ignored(name) && !name.starts_with('.')));
        let subfolders = HashSet::<_>::from_iter(path.filter_by_kind(EntryKind::Folder, entries.clone())?);
        let (subfolders, files): (Vec<_>, Vec<_>) =
            entries.iter().partition(|name| subfolders.contains(*name));
        for name in files {
            // A zip file is a store of its own.
            let file = path.join(name);
            self.visit(&if file.is_zip_path() { Location::new(&file)? } else { file }, Some(&within))?;
        }
        let subfolders = subfolders.into_iter().map(|name| path.join(name));
        subfolders
            .filter(|folder| !folder.is_same(self.excluded))
            .try_for_each(|folder| self.visit(&folder, Some(&within)))
    }

    fn inspect(&self, path: &Location) -> Result<PathContents> {
        if self.plate_folders.contains(path.path()) {
            return Ok(PathContents::Nothing);
        }
        let input = match Input::at(path) {
            Err(_) if has_extension(&path.name(), &["zip"]) => return Ok(PathContents::Nothing),
            input => input?,
        };
        let format = self.request.format_of(&input)?.filter(|format| format.info() != StackFormat.info());
        let format = match (&input, format) {
            (Input::Missing(_), _) => return Err(Error::not_found(path)),
            // Any other group is a folder like others, which may have images in it.
            (Input::Folder(_, Some(node)), Some(format))
                if !(node.is_array
                    || is_image(node)
                    || is_plate(node)
                    || namespace(&node.attributes).contains_key(LAYOUT)
                    || format.is_plate(&input)) =>
            {
                return Ok(PathContents::Nothing);
            }
            (_, Some(format)) if format.holds_images(&input)? => format,
            (Input::File(..), None) if is_named_as_image(&path.name()) => {
                return Err(self.request.unsupported(&input));
            }
            (Input::Folder(..), None)
                if path.join(PRIVATE_FOLDER).exists()? || has_extension(&path.name(), &["zarr"]) =>
            {
                return Err(self.request.unsupported(&input));
            }
            _ => return Ok(PathContents::Nothing),
        };
        let dataset = format.open(input, self.request)?;
        let bytes = |info: &SourceInfo| volume(&info.shape).saturating_mul(info.dtype.size()) as u64;
        let Dataset::Plate(plate) = dataset else {
            let all = dataset.into_series();
            let pixel_bytes =
                all.iter().map(|series| bytes(series.source.info())).fold(0, u64::saturating_add);
            let is_plate = all.len() > 1 && all.iter().all(|series| series.well.is_some());
            let files =
                all.iter().flat_map(|series| &series.source.info().files).chain([path]).cloned().collect();
            return Ok(PathContents::Dataset {
                size: DatasetSize { pixel_bytes, is_plate, is_stored: false },
                files,
                has_others: false,
            });
        };
        let images = || plate.wells.iter().flat_map(|well| &well.images).map(|(_, content)| content);
        let first = images()
            .next()
            .and_then(|content| content.open(None).ok())
            .map_or(1, |it| bytes(it.source.info()));
        let mut files = plate.other_files.clone();
        for content in images() {
            if let WellContent::Fields(well) = content {
                files.extend(well.tiles.iter().map(|tile| well.file(tile)));
            }
        }
        let size = DatasetSize {
            pixel_bytes: first.saturating_mul(images().count() as u64),
            is_plate: true,
            is_stored: plate.kind == PlateOrigin::Stored,
        };
        Ok(PathContents::Dataset { size, files, has_others: !size.is_stored })
    }
}

/// Checks for an extension that only images have, so that a damaged one isn't passed over.
fn is_named_as_image(name: &str) -> bool {
    FORMATS.iter().any(|format| has_extension(name, format.info().extensions))
        && !has_extension(name, &["xml", "zip", "map"])
}

/// Returns `name` without the extension of its format.
fn stem(name: &str, is_folder: bool) -> String {
    let mut stem = name;
    let is_stripped = |at: usize, extension: &str| match at {
        0 => !is_folder || ["zarr", "n5"].contains(&extension),
        _ => ["ome", "companion", "zarr"].contains(&extension),
    };
    for at in 0.. {
        match stem.rsplit_once('.') {
            Some((rest, extension))
                if !rest.is_empty() && is_stripped(at, &extension.to_ascii_lowercase()) =>
            {
                stem = rest
            }
            _ => break,
        }
    }
    stem.into()
}

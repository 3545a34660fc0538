//! Opens a path with the format that recognises it.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::choice::{SeriesChoice, SourceOptions};
use super::dataset::Dataset;
use super::format::{Format, FormatInfo, OpenRequest};
use super::input::Input;
use super::list::FORMATS;
use super::plate::{PlateSource, WellContent};
use super::reopened::open_each;
use super::scenes::WellScenes;
use super::series::Series;
use super::source::Source;
use crate::base::{Error, Result, Scalar, refuse};
use crate::storage::{Address, DOCUMENTS, Location, PrivateDir, Snapshot};
use crate::zarr::{StoredImage, is_committing, is_image, is_plate, namespace};

/// How many times opening is retried if a concurrent commit changes the path.
const RETRIES: usize = 3;
/// Asking for this many levels before the image has named them saves a round trip.
const PREFETCHED_LEVELS: usize = 8;

/// Opens an array, or level 0 of an image, in any of the [`formats`](crate::formats()). Axes keep their order.
///
/// `options` may be just the number of the image, in a file that holds several.
pub fn open_source(path: impl Into<Address>, options: impl Into<SourceOptions>) -> Result<Arc<dyn Source>> {
    Ok(open_series(&Location::new(path)?, options)?.source)
}

/// Opens one image or array, with the labels and tables that belong to it.
pub(crate) fn open_series(location: &Location, options: impl Into<SourceOptions>) -> Result<Series<'static>> {
    let SourceOptions { series, lenient } = options.into();
    Ok(open_images(location, series.into(), lenient)?.1.into_series().remove(0))
}

/// Like [`open_dataset`], but rejects a plate without reading it.
pub(crate) fn open_images(
    location: &Location,
    series: SeriesChoice,
    lenient: bool,
) -> Result<(FormatInfo, Dataset)> {
    let request = OpenRequest::new(series, lenient, FORMATS);
    with_input(location, |input| {
        let format = request.require_format(&input)?;
        if format.is_plate(&input) {
            return Err(plate_error(&input));
        }
        Ok((format.info(), format.open(input, request)?))
    })
}

/// Opens the dataset at one path, or several files as a stack.
pub(crate) fn open_dataset(
    paths: &[Location],
    series: SeriesChoice,
    lenient: bool,
) -> Result<(FormatInfo, Dataset)> {
    open_paths(paths, OpenRequest::new(series, lenient, FORMATS))
}

/// Like [`open_dataset`], for series that are going to be fused. Several files are then tiles, and no stack.
pub(crate) fn open_for_fusing(
    paths: &[Location],
    series: SeriesChoice,
    lenient: bool,
) -> Result<(FormatInfo, Dataset)> {
    open_paths(paths, OpenRequest { wants_tiles: true, ..OpenRequest::new(series, lenient, FORMATS) })
}

/// Returns the tiles at each of `paths`, for [`Fused`](crate::Fused): its series, or the tiles of its mosaic.
///
/// A file of a set has none if an earlier one had those of the whole set.
pub fn open_tiles(paths: &[Address], lenient: bool) -> Result<Vec<Vec<Arc<dyn Source>>>> {
    let request = OpenRequest { wants_tiles: true, ..OpenRequest::new(SeriesChoice::All, lenient, FORMATS) };
    let paths = paths.iter().map(Location::new).collect::<Result<Vec<_>>>()?;
    let tiles = |(path, all): (&Location, Vec<Series<'static>>)| match &all[..] {
        [only] => only.tiles(),
        _ if all.iter().all(|series| series.mosaic.is_none()) => {
            Ok(all.into_iter().map(|it| it.source).collect())
        }
        _ => refuse!(
            path,
            "it holds several images, and some are mosaics. Fuse each of those with convert and its option fuse"
        ),
    };
    paths.iter().zip(open_each(&paths, request)?).map(tiles).collect()
}

fn open_paths(paths: &[Location], request: OpenRequest) -> Result<(FormatInfo, Dataset)> {
    let open = |input| {
        let format = request.require_format(&input)?;
        Ok((format.info(), format.open(input, request)?))
    };
    match paths {
        [] => refuse!("there is no source. Give a path"),
        [location] => with_input(location, open),
        _ => open(Input::Several(paths.into())),
    }
}

/// Opens an existing OME-Zarr image, and fails for anything else.
pub(crate) fn open_stored_image(location: &Location) -> Result<StoredImage> {
    with_input(location, |input| match input {
        Input::Folder(_, Some(node)) if !node.is_array && is_image(&node) => StoredImage::new(*node),
        // Prefer the error from opening the path, which is more specific.
        _ => open_images(location, SeriesChoice::Only, true).and_then(|_| {
            Err(Error::format(location, "this is not an OME-Zarr image. Convert it to OME-Zarr first"))
        }),
    })
}

/// Calls `open` on `location`, and retries if a commit ran meanwhile, as when a mosaic grows.
fn with_input<T>(location: &Location, open: impl Fn(Input) -> Result<T>) -> Result<T> {
    for _ in 0..RETRIES {
        let snapshot = Snapshot::new(location);
        let (watched, start) = prefetch(&snapshot, location)?;
        // An error that matters comes up again when the file is read.
        let stamps =
            |node: &Location| node.each(&watched, |path| Ok(node.join(path).stamp().unwrap_or(None)));
        let before = stamps(&snapshot.location)?;
        let absent = || snapshot.absent_if_all_before(start?);
        let prefetched = absent();
        let found = Input::at(&snapshot.location).and_then(&open);
        // Files that are older than the start were all there together, which saves the round trip to check that.
        if found.is_ok() && prefetched.is_some() && absent() == prefetched {
            return found;
        }
        if stamps(location)? == before && !(found.is_err() && is_committing(location)) {
            return found;
        }
    }
    Input::at(location).and_then(open)
}

/// Sends the requests that opening an image at `location` is likely to need, all at once.
///
/// Returns the paths of the metadata files that must not change meanwhile. Every commit changes one of the first two.
/// In a bucket, also returns a time on the server's clock that came before all requests.
fn prefetch(snapshot: &Snapshot, location: &Location) -> Result<(Vec<String>, Option<Duration>)> {
    let mut watched = Vec::from(["zarr.json", ".zattrs"].map(String::from));
    let may_be_zarr = location.path().extension().is_none_or(|extension| extension == "zarr");
    if !location.is_remote() || !may_be_zarr {
        return Ok((watched, None));
    }
    let (node, private) = (&snapshot.location, PrivateDir::of(&snapshot.location));
    let levels = Vec::from_iter((0..PREFETCHED_LEVELS).map(|level| format!("{level}/zarr.json")));
    let (sent, start) = (Instant::now(), OnceLock::new());
    let read_clock = || {
        let time = location.join("zarr.json").dated_stamp()?.1.map(Duration::from_nanos);
        start.get_or_init(|| time?.checked_sub(sent.elapsed()));
        Ok(())
    };
    let mut steps: Vec<Box<dyn Fn() -> Result<()> + Sync>> = vec![Box::new(|| node.kind().map(drop))];
    steps.extend(DOCUMENTS.map(|name| Box::new(move || node.join(name).open().map(drop)) as _));
    let records = [private.intent(), private.journal()].into_iter().filter(|_| node.can_list());
    steps.extend(records.map(|file| Box::new(move || file.stamp().map(drop)) as _));
    // A web server shows files on a disk, which keep their old times when a commit moves them into place.
    steps.extend(node.can_list().then(|| Box::new(read_clock) as _));
    let run_steps = || node.each(&steps, |step| Ok(step().is_ok()));
    let (found, _) = node.both(|| snapshot.prefetch(&levels), run_steps)?;
    watched.extend(found.into_iter().map(String::from));
    Ok((watched, start.get().copied().flatten()))
}

fn plate_error(input: &Input) -> Error {
    let problem = match input {
        Input::Folder(_, Some(plate)) if is_plate(plate) => {
            let well = namespace(&plate.attributes)["plate"]["wells"][0]["path"].as_str().unwrap_or("A/01");
            format!(
                "this is a plate, not an image. Open it as a plate, or give an image in it, such as {well}/0"
            )
        }
        _ => "this is a microscope's plate. Convert it with write_plate or `zarramid convert`".into(),
    };
    Error::format(input.location(), problem)
}

impl PlateSource<'static> {
    /// Reads the metadata of a microscope's plate, of a file whose scenes are wells, or of an OME-Zarr plate.
    ///
    /// With `lenient`, the planes of missing files are left empty.
    pub fn open(path: impl Into<Address>, lenient: bool) -> Result<Self> {
        let location = Location::new(path)?;
        let request = OpenRequest::new(SeriesChoice::All, lenient, FORMATS);
        let input = Input::at(&location)?;
        if let Input::Missing(_) = input {
            return Err(Error::not_found(location));
        }
        let may_be_plate = |format: &&dyn Format| format.is_plate(&input) || matches!(input, Input::File(..));
        let plate = match request
            .format_of(&input)?
            .filter(may_be_plate)
            .map(|it| it.open(input, request))
            .transpose()?
        {
            Some(Dataset::Plate(plate)) => Some(*plate),
            Some(Dataset::Images(all)) => Self::of_scenes(&location, &all, lenient),
            _ => None,
        };
        let problem = "this is neither an OME-Zarr plate, nor a microscope's plate, nor a file whose scenes are \
                       wells. Give one of those, or a mapping from wells to their images";
        plate.ok_or_else(|| Error::format(location, problem))
    }

    /// Returns the plate in the file at `location`, if `all` its series are in wells.
    pub(crate) fn of_scenes(location: &Location, all: &[Series<'static>], lenient: bool) -> Option<Self> {
        let wells = WellScenes::of(location, all, lenient)?;
        let wells = wells.into_iter().map(|(well, scenes)| (well, WellContent::Scenes(scenes)));
        let mut plate = Self::of_microscope(location.to_string(), [0; 2], wells.collect());
        let name = location.path().file_stem().unwrap_or_default().to_string_lossy();
        plate.layout.rest.insert("name".into(), name.into());
        Some(Self { metadata: all[0].metadata.clone(), ..plate })
    }

    /// Checks that the fields of all wells can be placed, and give images of one shape.
    pub(crate) fn check_placeable(&self) -> Result<()> {
        let mut first = None;
        for (well, (_, content)) in
            self.wells.iter().flat_map(|it| it.images.iter().map(|image| (&it.well, image)))
        {
            let shape = content.open(None)?.source.info().shape.clone();
            let (other, usual) = first.get_or_insert((well, shape.clone()));
            if shape != *usual {
                refuse!(self.origin, "the well {well} has the shape {shape:?}, but {other} has {usual:?}");
            }
        }
        Ok(())
    }
}

impl<'a> WellContent<'a> {
    /// Opens the image. Pixels that no field covers get `fill_value`.
    pub fn open(&self, fill_value: Option<Scalar>) -> Result<Series<'a>> {
        match self {
            Self::Path(path) => open_series(path, None),
            Self::Fields(files) => files.open_series(fill_value, FORMATS),
            Self::Scenes(scenes) => scenes.open_series(fill_value, |file, lenient| {
                OpenRequest::new(SeriesChoice::All, lenient, FORMATS).open_file(file)
            }),
            Self::Pixels(source) => Ok(Series::new(source.clone())),
            Self::Deferred(make) => make().map(Series::new),
        }
    }
}

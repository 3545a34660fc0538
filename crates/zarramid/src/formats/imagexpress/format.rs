//! Recognises a plate, checks that its pictures are complete, and reads their positions.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::files::{NamedPicture, PlateFolder};
use super::settings::HtdSettings;
use crate::base::{Error, Result, if_usable, interrupt};
use crate::formats::choice::SeriesChoice;
use crate::formats::dataset::Dataset;
use crate::formats::format::{Format, FormatInfo, OpenRequest};
use crate::formats::input::Input;
use crate::formats::measurement::{Measurement, PlaneFile, StageOrigin, add_channel, scaled_axis};
use crate::formats::plate::PlateSource;
use crate::formats::source::SourceInfo;
use crate::formats::tiff::MetaPlane;
use crate::zarr::AxisName::{T, X, Y, Z};
use crate::zarr::{Axis, Channel, Well, list_wells, units};

pub(crate) struct ImageXpressFormat;

impl Format for ImageXpressFormat {
    fn info(&self) -> FormatInfo {
        FormatInfo {
            name: "ImageXpress",
            extensions: &["htd"],
            description: "The folder of a plate from Molecular Devices' MetaXpress, or its .HTD file",
            stacks: false,
        }
    }

    fn recognizes(&self, input: &Input) -> Result<bool> {
        let Input::Folder(folder, None) = input else {
            return Ok(input.has_extension(self.info().extensions));
        };
        let Some(found) = folder.can_list().then(|| PlateFolder::list(folder, true)).transpose()? else {
            return Ok(false);
        };
        let Some(first) = found.pictures.iter().find(|it| !it.is_preview) else { return Ok(false) };
        // A name such as `cells_Z01.tif` looks like a well's too.
        let is_marked = || {
            let plane = if_usable(MetaPlane::first_of(&found.location.join(&first.path)))?;
            Ok(plane.is_some_and(|plane| plane.number("ImageXpress Micro X").is_some()))
        };
        if !found.settings.is_empty() || first.has_guid || first.path.contains('/') {
            Ok(true)
        } else {
            is_marked()
        }
    }

    fn is_plate(&self, _: &Input) -> bool {
        true
    }

    fn open(&self, input: Input, request: OpenRequest) -> Result<Dataset> {
        let given = input.location();
        let mut found = match (&input, given.parent()) {
            (Input::File(..), Some(folder)) => PlateFolder::list(&folder, false)?,
            _ => PlateFolder::list(given, false)?,
        };
        let plates = BTreeSet::from_iter(found.pictures.iter().map(|it| it.plate.clone()));
        let stem = |name: &String| name.rsplit_once('.').map_or(name.clone(), |(stem, _)| stem.into());
        let name = match (Vec::from_iter(plates).as_slice(), &input) {
            ([only], _) => only.clone(),
            (plates, Input::File(..)) if plates.contains(&stem(&given.name())) => stem(&given.name()),
            ([], _) => {
                return Err(Error::format(
                    given,
                    "no pictures of a plate are beside it. Copy them from the microscope",
                ));
            }
            ([first, second, ..], _) => {
                let problem = format_args!(
                    "it has pictures of several plates, such as {first:?} and {second:?}. Give the .HTD file of one, \
                     or put each in a folder of its own"
                );
                return Err(Error::format(given, problem));
            }
        };
        found.pictures.retain(|it| it.plate == name);
        let file = found.settings.iter().find(|it| stem(it) == name).or(found.settings.first());
        let settings =
            file.map(|it| HtdSettings::read(&found.location.join(it))).transpose()?.unwrap_or_default();
        read_plate(found, &settings, name, request).map(|plate| Dataset::Plate(plate.into()))
    }
}

/// Splits off the previews, and the projections of wavelengths that have planes. Planes are then counted from 0.
fn sort_out(pictures: Vec<NamedPicture>) -> (Vec<NamedPicture>, Vec<NamedPicture>) {
    let stacks = HashSet::<_>::from_iter(
        pictures.iter().filter(|it| it.step > 0 && !it.is_preview).map(|it| it.wavelength),
    );
    let is_plane = |it: &NamedPicture| !it.is_preview && (it.step > 0 || !stacks.contains(&it.wavelength));
    let (mut planes, others): (Vec<_>, Vec<_>) = pictures.into_iter().partition(is_plane);
    planes
        .iter_mut()
        .for_each(|it| (it.time, it.step) = (it.time.saturating_sub(1), it.step.saturating_sub(1)));
    planes.sort_by_key(|it| (it.well, it.site, it.wavelength, it.time, it.step));
    (planes, others)
}

fn read_plate(
    found: PlateFolder,
    settings: &HtdSettings,
    name: String,
    request: OpenRequest,
) -> Result<PlateSource<'static>> {
    let (folder, (planes, others)) = (found.location, sort_out(found.pictures));
    let Some(first) = planes.first() else {
        return Err(Error::format(&folder, "it has only previews. Copy the pictures from the microscope"));
    };
    let open = |picture: &NamedPicture| {
        interrupt::check()?;
        let request = OpenRequest { series: SeriesChoice::Number(0), lenient: true, ..request };
        Ok(request.open_file(&folder.join(&picture.path))?[0].source.info().clone())
    };
    let model: SourceInfo = open(first)?;
    let axis = |info: &SourceInfo, name| {
        in_micrometers(
            info.description.position(name).map_or(name.into(), |at| info.description.axes[at].clone()),
        )
    };
    let [Some(height), Some(width)] =
        [Y, X].map(|name| model.description.position(name).map(|at| model.shape[at]))
    else {
        return Err(Error::damaged(&model.origin, "it holds no picture"));
    };

    let sites = Vec::from_iter(planes.chunk_by(|a, b| (a.well, a.site) == (b.well, b.site)));
    let stages = folder
        .each(&sites, |site| open(&site[0]).map(|info| [Y, X].map(|name| axis(&info, name).translation)))?;
    let stages = BTreeMap::from_iter(sites.iter().map(|site| (site[0].well, site[0].site)).zip(stages));
    // One picture of each plane that any site has. Every site should have them all.
    let models = BTreeMap::from_iter(planes.iter().rev().map(|it| ((it.wavelength, it.time, it.step), it)));
    let mut wavelengths = Vec::from_iter(models.values().copied());
    wavelengths.dedup_by_key(|it| it.wavelength);
    let mut channels = Vec::new();
    for picture in &wavelengths {
        let own = open(picture)?.description.channels.pop().unwrap_or_default();
        let number = picture.wavelength.max(1);
        let name = settings.text(&format!("WaveName{number}")).map_or(format!("w{number}"), String::from);
        add_channel(&mut channels, Channel { window: None, ..own }, name, format!("C{number:02}"));
    }

    let file = |picture: &NamedPicture, well, site: u16, stage, path: String| {
        let channel = wavelengths.partition_point(|it| it.wavelength < picture.wavelength);
        let index = [picture.time.into(), channel, picture.step.into()];
        PlaneFile { well, field: site.max(1), stage, index, file: path.into() }
    };
    let mut files = Vec::from_iter(
        planes.iter().map(|it| file(it, it.well, it.site, stages[&(it.well, it.site)], it.path.clone())),
    );
    // A missing picture is listed under the name that it should have, so that the check of its well reports it.
    let present = HashSet::<_>::from_iter(
        planes.iter().map(|it| (it.well, it.site, (it.wavelength, it.time, it.step))),
    );
    let (wells, numbers): (BTreeSet<_>, BTreeSet<_>) = stages.keys().copied().unzip();
    if wells.len() * numbers.len() * models.len() > MAX_MISSING * planes.len() {
        return Err(Error::format(
            &folder,
            "most of its pictures are missing. Copy them from the microscope",
        ));
    }
    for (&well, &site) in wells.iter().flat_map(|well| numbers.iter().map(move |site| (well, site))) {
        let near =
            stages.get(&(well, site)).or_else(|| stages.range((well, 0)..).next().map(|(_, stage)| stage));
        let absent = models.iter().filter(|(key, _)| !present.contains(&(well, site, **key)));
        files.extend(
            absent.map(|(_, it)| file(it, well, site, *near.unwrap_or(&[0.0; 2]), it.path_at(well, site))),
        );
    }

    let read = |picture: &NamedPicture| MetaPlane::first_of(&folder.join(&picture.path));
    let (times, steps) = (
        planes.iter().map(|it| it.time).max().unwrap_or(0),
        planes.iter().map(|it| it.step).max().unwrap_or(0),
    );
    let fullest = sites.iter().rev().max_by_key(|site| site.len()).copied().unwrap_or_default();
    let spacing = mean_step(fullest, |it| (it.step, it.time), |it| Ok(read(it)?.number("z-position")))?;
    let interval = mean_step(fullest, |it| (it.time, it.step), |it| Ok(read(it)?.seconds()))?;
    let mut notices = Vec::new();
    if let Some(projection) = others.iter().find(|it| !it.is_preview) {
        notices.push(format!(
            "{folder}: its projections, such as {:?}, are not planes, and are left out",
            projection.path
        ));
    }
    for (key, what, count) in [
        ("TimePoints", "time points", usize::from(times) + 1),
        ("ZSteps", "planes", usize::from(steps) + 1),
        ("NWavelengths", "wavelengths", wavelengths.len()),
    ] {
        if settings.count(key) > count {
            notices.push(format!(
                "{folder}: its .HTD file lists {} {what}, but it has pictures of {count}",
                settings.count(key)
            ));
        }
    }
    let lost = Vec::from_iter(
        settings
            .wells()
            .filter(|well| !wells.contains(well))
            .map(|[row, column]| Well::at(row.into(), column.into())),
    );
    let lost = (!lost.is_empty())
        .then(|| format!("{folder}: its .HTD file lists wells that have no pictures: {}", list_wells(&lost)));
    notices.extend(lost.clone());

    let started = read(first)?.seconds().map(|seconds| seconds.to_string());
    let identity = settings.text("UniquePlateIdentifier").map(String::from).or(started).unwrap_or_default();
    let measurement = Measurement {
        list: folder.clone(),
        folder: folder.clone(),
        identity: format!("{name} {identity}"),
        name: Some(name),
        size: [settings.count("YWells"), settings.count("XWells")],
        field_shape: [height, width],
        dtype: model.dtype,
        plane_axes: [Y, X].map(|name| Axis { translation: 0.0, ..axis(&model, name) }),
        z: scaled_axis(Z, spacing.or(axis(&model, X).unit.map(|_| 1.0)), "micrometer"),
        time: (times > 0).then(|| (scaled_axis(T, interval, "second"), usize::from(times) + 1)),
        channels,
        origin: StageOrigin::Plate,
        files,
        notices,
    };
    let other_files =
        others.iter().map(|it| &it.path).chain(&found.settings).map(|path| folder.join(path)).collect();
    let incomplete =
        lost.filter(|_| !request.lenient).map(|lost| format!("{lost}. Copy them, set lenient (--lenient)"));
    Ok(PlateSource { other_files, incomplete, ..measurement.into_plate(request)? })
}

/// The most pictures that a plate may lack, for each that it has.
const MAX_MISSING: usize = 64;

fn in_micrometers(axis: Axis) -> Axis {
    let convert = |value| units::convert(value, axis.unit.as_deref()?, "um");
    let scaled = scaled_axis(axis.name, convert(axis.scale), "micrometer");
    Axis { translation: convert(axis.translation).unwrap_or(0.0), ..scaled }
}

/// Returns the mean step of `value` along one axis of a `site`, in the first wavelength where it changes.
/// `indices` gives a picture's index on that axis, and on the other one.
fn mean_step(
    site: &[NamedPicture],
    indices: impl Fn(&NamedPicture) -> (u16, u16),
    value: impl Fn(&NamedPicture) -> Result<Option<f64>>,
) -> Result<Option<f64>> {
    for pictures in site.chunk_by(|a, b| a.wavelength == b.wavelength) {
        let first = &pictures[0];
        let last = pictures.iter().rfind(|it| indices(it).1 == indices(first).1).unwrap_or(first);
        let steps = f64::from(indices(last).0 - indices(first).0);
        if steps > 0.0
            && let Some((start, end)) = value(first)?.zip(value(last)?).filter(|(start, end)| start != end)
        {
            return Ok(Some(((end - start).abs() / steps * 1e3).round() / 1e3));
        }
    }
    Ok(None)
}

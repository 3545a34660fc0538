//! Makes a measurement of a plate's pictures. Its metadata is in them, so a few of each site are opened.

use std::collections::{BTreeMap, BTreeSet};

use super::files::{NamedPicture, PlateFolder};
use super::planes::SortedPictures;
use super::settings::HtdSettings;
use crate::base::{Error, Result, if_usable, interrupt};
use crate::formats::choice::SeriesChoice;
use crate::formats::format::OpenRequest;
use crate::formats::measurement::{
    Measurement, PlaneFile, StageOrigin, add_channel, list_places, scaled_axis,
};
use crate::formats::plate::PlateSource;
use crate::formats::source::SourceInfo;
use crate::formats::tiff::MetaPlane;
use crate::storage::Location;
use crate::zarr::AxisName::{self, T, X, Y, Z};
use crate::zarr::{Axis, Channel, units};

/// How many pictures are tried for their metadata. A damaged one is reported when its well is checked.
const ATTEMPTS: usize = 3;

pub(super) fn read_plate(
    found: PlateFolder,
    settings: &HtdSettings,
    name: String,
    request: OpenRequest,
) -> Result<PlateSource<'static>> {
    let (folder, sorted) = (&found.location, SortedPictures::new(found.pictures));
    let Some(missing) = sorted.missing(settings.site_count()) else {
        return Err(Error::format(folder, "most of its pictures are missing. Copy them from the microscope"));
    };
    let (planes, reader) = (&sorted.planes, PictureReader { folder, request });
    let model = reader.first_of(planes.iter())?;
    let [Some(height), Some(width)] =
        [Y, X].map(|name| model.description.position(name).map(|at| model.shape[at]))
    else {
        return Err(Error::damaged(&model.origin, "it holds no picture"));
    };
    let wavelengths = Vec::from_iter(BTreeSet::from_iter(planes.iter().map(|it| it.wavelength)));
    let mut channels = Vec::new();
    for &wavelength in &wavelengths {
        let info = if_usable(reader.first_of(planes.iter().filter(|it| it.wavelength == wavelength)))?;
        let (own, number) =
            (info.and_then(|mut it| it.description.channels.pop()).unwrap_or_default(), wavelength.max(1));
        let name = settings.text(&format!("WaveName{number}")).map_or(format!("w{number}"), String::from);
        add_channel(&mut channels, Channel { window: None, ..own }, name, format!("C{number:02}"));
    }

    let sites = Vec::from_iter(planes.chunk_by(|a, b| (a.well, a.site) == (b.well, b.site)));
    let stages = reader.stages(&sites)?;
    // A missing picture is listed under the name that it should have, so that the check of its well reports it.
    let file = |it: &NamedPicture| {
        let in_well = || stages.range((it.well, 0)..=(it.well, u16::MAX)).next().map(|(_, stage)| stage);
        PlaneFile {
            well: it.well,
            field: it.site.max(1),
            stage: stages.get(&(it.well, it.site)).or_else(in_well).copied().unwrap_or_default(),
            index: [
                it.time.into(),
                wavelengths.partition_point(|&other| other < it.wavelength),
                it.step.into(),
            ],
            file: it.path.as_str().into(),
        }
    };
    let files = Vec::from_iter(planes.iter().chain(&missing).map(file));
    let lengths = [0, 1, 2].map(|axis| files.iter().map(|it| it.index[axis] + 1).max().unwrap_or(1));
    let mut notices = Vec::from_iter(notices(folder, settings, &sorted, lengths));
    let lost = lost_wells(folder, settings, &files);
    notices.extend(lost.clone());

    let fullest = sites.iter().rev().max_by_key(|site| site.len()).copied().unwrap_or_default();
    let spacing = mean_step(
        fullest,
        |it| (it.step, it.time),
        |it| Ok(reader.properties(it)?.and_then(|it| it.number("z-position"))),
    )?;
    let interval = mean_step(fullest, |it| (it.time, it.step), |it| reader.seconds(it))?;
    let started = reader.seconds(&planes[0])?.map(|seconds| seconds.to_string());
    let identity = settings.text("UniquePlateIdentifier").map(String::from).or(started).unwrap_or_default();
    let others = sorted.others.iter().map(|it| &it.path).chain(&found.settings);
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
        time: (lengths[0] > 1).then(|| (scaled_axis(T, interval, "second"), lengths[0])),
        channels,
        origin: StageOrigin::Plate,
        files,
        other_files: others.map(|path| folder.join(path)).collect(),
        notices,
    };
    let incomplete = lost
        .filter(|_| !request.lenient)
        .map(|lost| format!("{lost}. Copy them, or go on without them with lenient"));
    Ok(PlateSource { incomplete, ..measurement.into_plate(request)? })
}

/// Says what is left out, and where the plate is shorter than planned. `lengths` are those of t, c and z.
fn notices(
    folder: &Location,
    settings: &HtdSettings,
    sorted: &SortedPictures,
    lengths: [usize; 3],
) -> impl Iterator<Item = String> {
    let projection = sorted.others.iter().find(|it| !it.is_preview);
    let projection = projection.map(|it| {
        format!("{folder}: its projections, such as {:?}, are not planes, and are left out", it.path)
    });
    let planned = [("TimePoints", "time points"), ("NWavelengths", "wavelengths"), ("ZSteps", "planes")];
    let shorter = planned.into_iter().zip(lengths).filter(|&((key, _), count)| settings.count(key) > count);
    let describe = move |((key, what), count)| {
        format!(
            "{folder}: its .HTD file lists {} {what}, but it has pictures of {count}",
            settings.count(key)
        )
    };
    projection.into_iter().chain(shorter.map(describe))
}

fn lost_wells(folder: &Location, settings: &HtdSettings, files: &[PlaneFile]) -> Option<String> {
    let wells = BTreeSet::from_iter(files.iter().map(|it| it.well));
    let lost = list_places(settings.wells().filter(|well| !wells.contains(well)))?;
    Some(format!("{folder}: its .HTD file lists wells that have no pictures: {lost}"))
}

/// A well's row and column, and the number of a site in it.
type WellSite = ([u16; 2], u16);

struct PictureReader<'a> {
    folder: &'a Location,
    request: OpenRequest,
}

impl PictureReader<'_> {
    /// Describes the first of `pictures` that opens. There is at least one.
    fn first_of<'p>(&self, pictures: impl Iterator<Item = &'p NamedPicture>) -> Result<SourceInfo> {
        let request = OpenRequest { series: SeriesChoice::Number(0), lenient: true, ..self.request };
        let open =
            |it: &NamedPicture| Ok(request.open_file(&self.folder.join(&it.path))?[0].source.info().clone());
        let mut outcomes = pictures.take(ATTEMPTS).map(open);
        let first = outcomes.next().expect("there is a picture");
        first.or_else(|error| outcomes.find(Result::is_ok).unwrap_or(Err(error)))
    }

    /// Returns the stage position of each well's sites.
    fn stages(&self, sites: &[&[NamedPicture]]) -> Result<BTreeMap<WellSite, [f64; 2]>> {
        let stage = |site: &&[NamedPicture]| {
            interrupt::check()?;
            let info = if_usable(self.first_of(site.iter()))?;
            Ok(info
                .map(|info| ((site[0].well, site[0].site), [Y, X].map(|name| axis(&info, name).translation))))
        };
        Ok(self.folder.each(sites, stage)?.into_iter().flatten().collect())
    }

    fn properties(&self, picture: &NamedPicture) -> Result<Option<MetaPlane>> {
        if_usable(MetaPlane::first_of(&self.folder.join(&picture.path)))
    }

    fn seconds(&self, picture: &NamedPicture) -> Result<Option<f64>> {
        Ok(self.properties(picture)?.and_then(|it| it.seconds()))
    }
}

/// Returns an axis of a picture, in micrometres if it has a length unit.
fn axis(info: &SourceInfo, name: AxisName) -> Axis {
    let own = info.description.position(name).map(|at| &info.description.axes[at]);
    let convert = |value: fn(&Axis) -> f64| units::convert(value(own?), own?.unit.as_deref()?, "um");
    Axis {
        translation: convert(|it| it.translation).unwrap_or(0.0),
        ..scaled_axis(name, convert(|it| it.scale), "micrometer")
    }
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

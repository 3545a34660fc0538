//! MetaMorph STK: one directory, with all planes following its pixels, and a record for each plane.

use std::collections::HashMap;

use super::context::{DialectError, DialectInput, one_page_each};
use super::metaseries;
use crate::base::{Error, Result, if_usable};
use crate::formats::binary::{number_at, numbers, terminated_text};
use crate::formats::colors::color_of_wavelength;
use crate::formats::source::MetadataFile;
use crate::formats::tiff::series::TiffSeries;
use crate::formats::tiff::structure::tag;
use crate::zarr::AxisName::{C, T, X, Y, Z};
use crate::zarr::Channel;

// The keys of the settings.
const LOWEST_SHOWN: u32 = 1;
const HIGHEST_SHOWN: u32 = 2;
const IS_CALIBRATED: u32 = 3;
const PIXEL_WIDTH: u32 = 4;
const PIXEL_HEIGHT: u32 = 5;
const UNIT: u32 = 6;
const NAME: u32 = 7;
const STAGE_POSITIONS: u32 = 28;

pub(super) fn recognizes(context: &DialectInput) -> bool {
    context.has_tag(tag::METAMORPH_PLANES) && !metaseries::recognizes(context)
}

pub(super) fn select(context: &DialectInput) -> Result<Vec<TiffSeries>, DialectError> {
    // A plane's record is the distance to the next as a fraction, and the day and millisecond of its making.
    let records: Vec<[u32; 6]> = table(context, tag::METAMORPH_PLANES)?;
    let wavelengths = Vec::from_iter(
        if_usable(table(context, tag::METAMORPH_WAVELENGTHS))?.unwrap_or_default().into_iter().map(ratio),
    );
    let pages = context.main_pages();
    let (model, count) = (pages[0], if records.len() > 1 { records.len() } else { pages.len() });
    let planes = match context.contiguous_planes(&model, count) {
        _ if pages.len() == count => one_page_each(&pages, count)?,
        Err(DialectError::Mismatch(_)) => {
            return Err(context.file.unsupported("a compressed or cut MetaMorph stack").into());
        }
        planes => planes?,
    };
    let distances = Vec::from_iter(records.iter().map(|record| ratio([record[0], record[1]])));
    let seconds = |record: &[u32; 6]| {
        (f64::from(record[2]) - f64::from(records[0][2])) * 86_400.0 + f64::from(record[3]) / 1e3
    };
    let times = Vec::from_iter(records.iter().map(seconds));
    let all_differ = |values: &[f64]| {
        values.len() == count && (1..count.min(64)).all(|at| !values[..at].contains(&values[at]))
    };
    let mut series = match () {
        _ if records.len() < count => TiffSeries::guessed(model, count, planes),
        _ if distances[..count - 1].iter().all(|distance| distance.is_normal()) => {
            TiffSeries::new(model, &[(Z, count)], planes)
        }
        _ if all_differ(&wavelengths) => TiffSeries::new(model, &[(C, count)], planes),
        _ if times.is_sorted_by(|a, b| a < b) => TiffSeries::new(model, &[(T, count)], planes),
        _ => TiffSeries::guessed(model, count, planes),
    };
    if series.axes.contains(&T) {
        series.acquisition.set_times(&times);
    }
    if_usable(describe(context, &wavelengths, &mut series))?;
    let unit = series.acquisition.axis(X).unit.clone();
    series.acquisition.set_scale(Z, distances[0], unit.as_deref().unwrap_or_default());
    let own = serde_json::json!({ "z_distances": distances, "seconds": times, "wavelengths": wavelengths });
    series.acquisition.metadata.push(MetadataFile::json("planes.json", move || Ok(own.clone())));
    context.choose_series(vec![series])
}

/// Reads a tag that holds as many records as its count says, whatever its type.
fn table<T: bytemuck::Pod>(context: &DialectInput, tag: u16) -> Result<Vec<T>> {
    let Some(field) = context.first.field(tag) else { return Ok(Vec::new()) };
    let len = field.count.saturating_mul(size_of::<T>() as u64);
    Ok(numbers(&context.file.input.read_metadata(
        field.offset(context.file),
        len,
        format_args!("tag {tag}"),
    )?))
}

fn ratio([numerator, denominator]: [u32; 2]) -> f64 {
    f64::from(numerator as i32) / f64::from(denominator)
}

fn describe(context: &DialectInput, wavelengths: &[f64], series: &mut TiffSeries) -> Result<()> {
    // Each setting is a number, or the offset of anything longer.
    let settings: HashMap<_, _> = table(context, tag::METAMORPH_SETTINGS)?
        .into_iter()
        .map(|[key, value]: [u32; 2]| (key, value))
        .collect();
    let read = |key, skip: u64, len: u64| match settings.get(&key) {
        Some(&offset @ 8..) => context.file.input.read_metadata(u64::from(offset) + skip, len, "a setting"),
        _ => Ok(Vec::new()),
    };
    let text =
        |key| Ok::<_, Error>(terminated_text(&read(key, 4, number_at::<u32>(&read(key, 0, 4)?, 0).into())?));
    if settings.get(&IS_CALIBRATED).is_some_and(|&is_on| is_on != 0) {
        let unit = text(UNIT)?;
        for (name, key, at) in [(X, PIXEL_WIDTH, 0), (Y, PIXEL_HEIGHT, 8)] {
            series.acquisition.set_scale(name, ratio(number_at(&read(key, 0, 8)?, 0)), &unit);
            series.acquisition.set_position(name, ratio(number_at(&read(STAGE_POSITIONS, at, 8)?, 0)), "um");
        }
    }
    let [low, high] = [LOWEST_SHOWN, HIGHEST_SHOWN].map(|key| settings.get(&key).copied().map(f64::from));
    let channel = |name, nanometers: Option<&f64>| Channel {
        name,
        color: nanometers.copied().and_then(color_of_wavelength),
        window: low.zip(high),
        ..Channel::default()
    };
    series.acquisition.name = Some(text(NAME)?);
    match series.model.frame.samples {
        1 if series.axes.contains(&C) => series
            .set_channels(wavelengths.iter().map(|it| channel(Some(it.to_string()), Some(it))).collect()),
        1 => series.set_channels(vec![channel(None, wavelengths.first())]),
        _ => {}
    }
    Ok(())
}

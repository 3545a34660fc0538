//! ImageJ's stacks and hyperstacks, described by `key=value` lines.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::str::FromStr;

use super::context::{DialectError, DialectInput, one_page_each};
use super::{imagej_extras, resolution};
use crate::base::{DType, Result, volume};
use crate::formats::source::MetadataFile;
use crate::formats::tiff::series::TiffSeries;
use crate::formats::tiff::structure::{Page, tag};
use crate::zarr::AxisName::{self, C, T, X, Y, Z};
use crate::zarr::{Channel, units};

const SIGNED_OFFSET: f64 = 32768.0;

struct Properties<'a>(HashMap<&'a str, &'a str>);

impl<'a> Properties<'a> {
    fn parse(description: &'a str) -> Self {
        let pairs = description.lines().filter_map(|line| line.split_once('='));
        Self(pairs.map(|(key, value)| (key.trim(), value.trim())).collect())
    }

    fn number<N: FromStr>(&self, key: &str) -> Option<N> {
        self.0.get(key)?.parse().ok()
    }

    fn text(&self, key: &str) -> Option<String> {
        self.0.get(key).map(|text| unescape(text))
    }
}

pub(super) fn recognizes(context: &DialectInput) -> bool {
    is_description(&context.description)
}

pub(super) fn is_description(description: &str) -> bool {
    description.starts_with("ImageJ=") || description.starts_with("SCIFIO=")
}

pub(super) fn select(context: &DialectInput) -> Result<Vec<TiffSeries>, DialectError> {
    let (properties, pages) = (Properties::parse(&context.description), context.main_pages());
    let (model, stack) = (pages[0], stack_axes(context, &properties, &pages));
    let lengths = stack.map(|(_, len)| len);
    let images = properties.number("images").filter(|&images: &usize| images > 0);
    let has_axes = ["channels", "slices", "frames"].iter().any(|key| properties.0.contains_key(key));
    let count = if has_axes { volume(&lengths) } else { images.unwrap_or(pages.len()) };
    let planes = match pages.len() {
        // Above 4 GB there are no offsets for more directories, so ImageJ writes only the first.
        1 if count > 1 && images == Some(count) => context.contiguous_planes(&model, count)?,
        _ => one_page_each(&pages, count)?,
    };
    let mut series = if has_axes {
        TiffSeries::new(model, &stack, planes)
    } else {
        TiffSeries::guessed(model, count, planes)
    };

    calibrate(context, &properties, &mut series)?;
    // ImageJ has no signed 16-bit type. It adds 32768, and notes the straight line that undoes it.
    let line = ["cf", "c0", "c1"].map(|key| properties.number::<f64>(key));
    series.has_signed_offset =
        line == [Some(0.0), Some(-SIGNED_OFFSET), Some(1.0)] && model.frame.dtype() == Some(DType::UInt16);
    if properties.0.contains_key("cf") && !series.has_signed_offset {
        series
            .acquisition
            .notices
            .push("its values are read as stored, without ImageJ's calibration function".into());
    }
    let c = stack.iter().take_while(|(name, _)| *name != C).count();
    let mut channels = imagej_extras::channels(&context.first, lengths[c], volume(&lengths[c + 1..]))
        .unwrap_or_else(|_| {
            series
                .acquisition
                .notices
                .push("its channel names and colours are unreadable, and were left out".into());
            Vec::new()
        });
    if (lengths[c], model.frame.samples) == (1, 1) {
        channels.resize(1, Channel::default());
        channels[0].window = channels[0].window.or(properties.number("min").zip(properties.number("max")));
    }
    let offset = if series.has_signed_offset { SIGNED_OFFSET } else { 0.0 };
    channels
        .iter_mut()
        .for_each(|it| it.window = it.window.map(|(start, end)| (start - offset, end - offset)));
    series.set_channels(channels);
    let notes = imagej_extras::notes(&context.first).ok().flatten();
    series.acquisition.metadata.extend(notes.map(|notes| MetadataFile::text("imagej-info.txt", notes)));
    context.choose_series(vec![series])
}

/// Returns the number of pages along each axis, slowest first.
fn stack_axes(context: &DialectInput, properties: &Properties, pages: &[Page]) -> [(AxisName, usize); 3] {
    let [channels, slices, frames] =
        ["channels", "slices", "frames"].map(|key| properties.number::<usize>(key).unwrap_or(1).max(1));
    // Some exporters count the samples of an RGB page as channels.
    let are_samples = channels == pages[0].frame.samples
        && pages.len() == slices.saturating_mul(frames)
        && !(pages.len() == 1 && channels > 1 && context.contiguous_planes(&pages[0], channels).is_ok());
    let mut stack = [(T, frames), (Z, slices), (C, if are_samples { 1 } else { channels })];
    if let Some(fastest_first) = properties.text("order") {
        stack.sort_by_key(|(name, _)| Reverse(fastest_first.to_lowercase().find(name.letter())));
    }
    stack
}

fn calibrate(context: &DialectInput, properties: &Properties, series: &mut TiffSeries) -> Result<()> {
    if let Some(interval) = properties.number("finterval") {
        series.acquisition.set_scale(T, interval, properties.text("tunit").as_deref().unwrap_or("second"));
    }
    let unit = properties.text("unit");
    let unit_of = |key| properties.text(key).or_else(|| unit.clone()).unwrap_or_default();
    let tag_unit = context.first.integer(tag::RESOLUTION_UNIT)?;
    // Micro-Manager gives pixels per centimetre with the unit `um`, and ImageJ makes up for that.
    let factor = if tag_unit == Some(3) && unit.as_deref() == Some("um") { 1e4 } else { 1.0 };
    // ImageJ keeps the print resolution of a picture that it has opened, in inches.
    let is_for_print = |size: f64| {
        let micrometers = unit
            .as_ref()
            .filter(|unit| ["inch", "cm"].contains(&unit.as_str()))
            .and_then(|unit| units::convert(1.0, unit, "um"));
        micrometers.is_some_and(|unit| resolution::is_for_print(size * unit, unit))
    };
    if unit.is_none() && tag_unit != Some(1) {
        resolution::apply(context, series)?;
    } else if let Some([width, height]) = resolution::pixel_size(&context.first, factor)? {
        if is_for_print(width) {
            return Ok(());
        }
        series.acquisition.set_scale(X, width, &unit_of("unit"));
        series.acquisition.set_scale(Y, height, &unit_of("yunit"));
    }
    // ImageJ leaves out a spacing of 1.
    series.acquisition.set_scale(Z, properties.number("spacing").unwrap_or(1.0), &unit_of("zunit"));
    // The origin is the pixel at which the coordinate is 0.
    for (name, key) in [(X, "xorigin"), (Y, "yorigin"), (Z, "zorigin")] {
        let scale = series.acquisition.axis(name).scale;
        series.acquisition.set_translation(name, -properties.number(key).unwrap_or(0.0) * scale);
    }
    Ok(())
}

/// Replaces Java's escapes, such as `\u00B5` for `µ`.
fn unescape(text: &str) -> String {
    let mut parts = text.split("\\u");
    let mut plain = String::from(parts.next().unwrap_or_default());
    for part in parts {
        let code = part.get(..4).and_then(|digits| u32::from_str_radix(digits, 16).ok());
        match code.and_then(char::from_u32) {
            Some(character) => plain.extend([character].into_iter().chain(part[4..].chars())),
            None => plain.extend(["\\u", part]),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_escapes_are_replaced() {
        assert_eq!(unescape(r"\u00B5m"), "µm");
        assert_eq!(unescape(r"a\u00µ\uD800"), r"a\u00µ\uD800");
    }
}

//! ROI tables. Coordinates are in micrometres or seconds, relative to the image's first pixel.

use std::collections::HashMap;
use std::ops::Range;

use super::cells::invalid;
use super::columns::Columns;
use super::group::table_names;
use crate::base::{Region, Result, if_usable, refuse};
use crate::storage::Location;
use crate::zarr::ngff::{Axis, AxisName, TABLES, units};
use crate::zarr::node::Node;

/// A row of an ROI table.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Roi {
    /// Unique within the table: a repeated name gets the suffix `_2`, `_3` and so on.
    pub name: String,
    /// The pixels, clipped to the image. Spans any axis that the table doesn't mention.
    pub region: Region,
}

/// A row's range on each axis that it specifies, in fractional pixels.
pub(crate) type RoiRanges = Vec<Option<Range<f64>>>;

/// Returns the name of the column of starts on `axis`, and the pixel size in that column's unit.
pub(super) fn axis_column(axis: &Axis) -> (String, f64) {
    let unit = if axis.name == AxisName::T { "second" } else { "micrometer" };
    let size = |unit: &str| units::parse(unit).map_or(1.0, |unit| unit.size);
    (
        format!("{}_{unit}", axis.name),
        axis.scale.abs() * (size(axis.unit.as_deref().unwrap_or(unit)) / size(unit)),
    )
}

/// Rounds to 12 significant digits, which hides floating-point noise and is far finer than a pixel.
pub(super) fn round_coordinate(number: f64) -> f64 {
    format!("{number:.11e}").parse().unwrap_or(number) + 0.0
}

/// Takes a number of pixels that is within a hundredth of a whole one for that, as ngio does.
fn snapped(pixels: f64) -> f64 {
    if (pixels.round() - pixels).abs() < 0.01 { pixels.round() } else { pixels }
}

pub(crate) fn roi_table_names(image: &Location) -> Result<Vec<String>> {
    let keep_if_roi_table = |name: &String| {
        let table = image.join(TABLES).join(name);
        let node = if_usable(Node::read(&table))?.flatten();
        let has_rois = match node.as_ref().and_then(|node| node.attributes.get("type")) {
            Some(kind) => kind.as_str().is_some_and(|kind| kind.ends_with("roi_table")),
            // Older Fractal tables don't state their type.
            None => if_usable(Columns::read(&table))?.is_some_and(|columns| columns.has("len_x_micrometer")),
        };
        Ok(has_rois.then(|| name.clone()))
    };
    Ok(image.each(&table_names(image)?, keep_if_roi_table)?.into_iter().flatten().collect())
}

/// Reads the rows of the table `name`, in fractional pixels of a level with these `axes`.
pub(crate) fn read_roi_ranges(
    image: &Location,
    name: &str,
    axes: &[Axis],
) -> Result<Vec<(String, RoiRanges)>> {
    let table = image.join(TABLES).descend(name)?;
    if !table.exists()? {
        let names = table_names(image)?;
        refuse!(
            image,
            "it has no table {name:?}, only {names:?}. Choose one of those, or give blocks a shape"
        );
    }
    let (columns, axes) =
        (Columns::read(&table)?, Vec::from_iter(axes.iter().map(|axis| (axis.name, axis_column(axis)))));
    let mut counts = HashMap::<_, usize>::new();
    let place = |(row, name)| {
        let range = |(axis, (start, step)): &(AxisName, (String, f64))| {
            if *axis < AxisName::Y && !columns.has(start) {
                return Ok(None);
            }
            match (columns.number(start, row)?, columns.number(&format!("len_{start}"), row)?) {
                (Some(start), Some(length)) => {
                    let start = snapped(start / step);
                    Ok(Some(start..start + snapped(length / step)))
                }
                _ if *axis < AxisName::Y => Ok(None),
                _ => Err(invalid(
                    &columns.location,
                    format_args!("in row {}, {start} or its length is empty", row + 1),
                )),
            }
        };
        let name = match *counts.entry(name).and_modify(|count| *count += 1).or_insert(1) {
            1 => String::clone(name),
            count => format!("{name}_{count}"),
        };
        Ok((name, axes.iter().map(range).collect::<Result<_>>()?))
    };
    columns.names.iter().enumerate().map(place).collect()
}

/// Like [`read_roi_ranges`], but takes every pixel that a region touches, as ngio does, and clips to `shape`.
pub(crate) fn read_rois(image: &Location, name: &str, axes: &[Axis], shape: &[usize]) -> Result<Vec<Roi>> {
    let pixels = |(range, &length): (Option<Range<f64>>, &usize)| {
        let pixel = |position: f64| (position as usize).min(length);
        range.map_or(0..length, |range| pixel(range.start.floor())..pixel(range.end.ceil()))
    };
    let roi = |(name, place): (String, RoiRanges)| Roi {
        name,
        region: place.into_iter().zip(shape).map(pixels).collect(),
    };
    Ok(read_roi_ranges(image, name, axes)?.into_iter().map(roi).collect())
}

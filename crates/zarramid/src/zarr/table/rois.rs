//! ROI tables. Coordinates are in micrometres or seconds, relative to the image's first pixel.

use std::collections::HashMap;
use std::ops::Range;

use super::columns::Table;
use super::group::table_names;
use super::kind::{ColumnChoice, TableInfo, invalid, is_coordinate};
use super::stored::TableBackend;
use super::values::TableCell;
use crate::base::{Region, Result, if_usable, refuse};
use crate::storage::Location;
use crate::zarr::ngff::{Axis, AxisName, TABLES, units};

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
        let info = TableInfo::read(&table)?;
        let has_rois = match info.has_rois() {
            Some(has_rois) => has_rois,
            // Older Fractal tables don't state their type.
            None => if_usable(read_columns(&table, &info))?
                .is_some_and(|it| it.column("len_x_micrometer").is_some()),
        };
        Ok(has_rois.then(|| name.clone()))
    };
    Ok(image.each(&table_names(image)?, keep_if_roi_table)?.into_iter().flatten().collect())
}

fn read_columns(table: &Location, info: &TableInfo) -> Result<Table> {
    TableBackend::open(table)?.read(table, ColumnChoice { info, only_rois: true })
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
    let info = TableInfo::read(&table)?;
    roi_ranges(&table, &info, &read_columns(&table, &info)?, axes)
}

/// Returns the name of each row of a `table` that is stored at `location`, and its place on these `axes`.
pub(super) fn roi_ranges(
    location: &Location,
    info: &TableInfo,
    table: &Table,
    axes: &[Axis],
) -> Result<Vec<(String, RoiRanges)>> {
    let first = table.columns.first().filter(|(name, _)| !is_coordinate(name)).map(|(_, values)| values);
    let names = info.index.as_ref().and_then(|index| table.column(index)).or(first);
    let numbers = |name: &str| -> Result<Vec<f64>> {
        let values =
            table.column(name).ok_or_else(|| invalid(location, format_args!("it has no column {name}")))?;
        let number = |(row, cell): (usize, TableCell)| {
            let number = match cell {
                TableCell::Text(text) if !text.is_empty() => text.parse().ok(),
                _ => Some(cell.to_f64()),
            };
            let problem = || format!("in row {}, {name} is {:?}, not a number", row + 1, cell.to_string());
            number.filter(|it: &f64| !it.is_infinite()).ok_or_else(|| invalid(location, problem()))
        };
        values.cells().enumerate().map(number).collect()
    };
    let mut places = vec![vec![None; axes.len()]; table.rows()];
    for (at, axis) in axes.iter().enumerate() {
        let (column, step) = axis_column(axis);
        if axis.name < AxisName::Y && table.column(&column).is_none() {
            continue;
        }
        for (row, (start, length)) in
            numbers(&column)?.into_iter().zip(numbers(&format!("len_{column}"))?).enumerate()
        {
            let start = snapped(start / step);
            places[row][at] = Some(start..start + snapped(length / step)).filter(|range| !range.end.is_nan());
            if places[row][at].is_none() && axis.name >= AxisName::Y {
                let name =
                    names.map_or(String::new(), |names| format!(" ({:?})", names.cell(row).to_string()));
                return Err(invalid(
                    location,
                    format_args!("in row {}{name}, {column} or its length is empty", row + 1),
                ));
            }
        }
    }
    let mut counts = HashMap::<_, usize>::new();
    let unique_name = |row: usize| {
        let name = names.map_or_else(|| row.to_string(), |names| names.cell(row).to_string());
        match *counts.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1) {
            1 => name,
            count => format!("{name}_{count}"),
        }
    };
    Ok((0..table.rows()).map(unique_name).zip(places).collect())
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

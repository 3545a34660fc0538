//! Tables of regions of interest, as ngio and Fractal store them in CSV form.

use crate::error::{Error, Result, refuse};
use crate::grid::Region;
use crate::ngff::{Axis, AxisName, TABLES, units};
use crate::source::SourceInfo;
use crate::store::Location;

/// The regions of the image's table `name`, with their names, in the pixels of `level`.
pub(super) fn read_rois(image: &Location, name: &str, level: &SourceInfo) -> Result<Vec<(String, Region)>> {
    let tables = image.join(TABLES);
    let table = tables.descend(name)?;
    if !table.exists()? {
        let mut names = tables.list()?;
        names.retain(|name| !name.starts_with('.') && name != "zarr.json");
        refuse!(
            "{image}: it has no table {name:?}, only {names:?}. Name one of those, or give blocks a shape"
        );
    }
    let file = table.join("table.csv");
    let unread =
        || Error::format(&table, "only tables in CSV form are read. Save it with ngio's backend=\"csv\"");
    let text = file.read()?.ok_or_else(unread)?;
    let invalid = |problem: String| Error::format(&file, format_args!("{problem}. Correct the table"));

    let mut reader = csv::ReaderBuilder::new().trim(csv::Trim::All).from_reader(&*text);
    let columns = reader.headers().map_err(|cause| invalid(cause.to_string()))?.clone();
    let column = |name: &str| columns.iter().position(|column| column == name);
    let mut rois = Vec::new();
    for (row, record) in reader.records().enumerate() {
        let record = record.map_err(|cause| invalid(cause.to_string()))?;
        let number = |name: &str| {
            let text = &record[column(name).ok_or_else(|| invalid(format!("it has no column {name}")))?];
            let number = text.parse::<f64>().ok().filter(|number| number.is_finite());
            number.ok_or_else(|| invalid(format!("in row {}, {name} is {text:?}, not a number", row + 1)))
        };
        let range = |(axis, &length): (&Axis, &usize)| {
            let unit = if axis.name == AxisName::T { "second" } else { "micrometer" };
            let start = format!("{}_{unit}", axis.name);
            if axis.name < AxisName::Y && column(&start).is_none() {
                return Ok(0..length);
            }
            let size = |unit: &str| units::parse(unit).map_or(1.0, |unit| unit.size);
            let step = axis.scale.abs() * size(axis.unit.as_deref().unwrap_or(unit)) / size(unit);
            let pixel = |position: f64| ((position / step).round() as usize).min(length);
            let first = number(&start)?;
            Ok(pixel(first)..pixel(first + number(&format!("len_{start}"))?))
        };
        let region: Region =
            level.description.axes.iter().zip(&level.shape).map(range).collect::<Result<_>>()?;
        let is_named = !columns[0].ends_with("_micrometer");
        rois.push((if is_named { record[0].into() } else { row.to_string() }, region));
    }
    rois.retain(|(_, region)| !region.is_empty());
    if rois.is_empty() {
        Err(invalid("none of its regions holds a pixel of the image".into()))
    } else {
        Ok(rois)
    }
}

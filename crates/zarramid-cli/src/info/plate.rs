//! The output of `info` for a plate.

use serde_json::{Map, Value, json};
use zarramid::{Address, Image, Plate, PlateSource, Result, Well};

use super::{Details, to_json, to_text};
use crate::terminal;
use crate::text::{pluralize, table};

/// Describes a plate in a microscope's own format.
pub fn describe_raw(plate: &PlateSource, format: &str, as_json: bool) -> String {
    let (format, wells) = (format!("{format} plate"), Vec::from_iter(plate.wells().cloned()));
    if as_json {
        return format!(
            "{:#}",
            json!({"format": format, "wells": Vec::from_iter(wells.iter().map(Well::to_string))})
        );
    }
    let facts = [vec!["format".into(), format], vec!["wells".into(), wells.len().to_string()]];
    Vec::from_iter([table(&[], facts.into_iter()), well_table(&wells)].into_iter().flatten()).join("\n\n")
}

fn well_table(wells: &[Well]) -> Option<String> {
    let row = |wells: &[Well]| {
        vec![wells[0].row().into(), Vec::from_iter(wells.iter().map(Well::column)).join(" ")]
    };
    table(&["row", "columns"], wells.chunk_by(|a, b| a.row() == b.row()).map(row))
}

/// Describes an OME-Zarr plate and its first image, which viewers use to lay out every well.
pub fn describe(plate: &Plate, as_json: bool) -> Result<String> {
    let images_of = |well| {
        let images =
            plate.images(well).inspect_err(|error| terminal::print_message(format_args!("note: {error}")));
        (well, images.unwrap_or_default())
    };
    let wells: Vec<(&Well, Vec<Address>)> = plate.wells().iter().map(images_of).collect();
    let first = wells.iter().flat_map(|(_, images)| images).next();
    let (format, details) = (
        format!("OME-Zarr {} plate", plate.version()),
        first.map(|path| Image::open(path, None).and_then(Details::of)).transpose()?,
    );
    let within = |image: &Address| {
        let path = image.path().strip_prefix(plate.path()).unwrap_or(image.path());
        path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
    };
    if as_json {
        let listed = |(well, images): &(&Well, Vec<Address>)| {
            (well.to_string(), Value::from_iter(images.iter().map(within)))
        };
        let all = json!({
            "path": plate.path().display().to_string(),
            "format": format,
            "version": plate.version(),
            "name": plate.name(),
            "rows": plate.rows(),
            "columns": plate.columns(),
            "wells": Map::from_iter(wells.iter().map(listed)),
            "first_image": details.as_ref().map(to_json),
        });
        return Ok(format!("{all:#}"));
    }

    let count = |count: usize, noun| pluralize(count as u64, noun);
    let images = count(wells.iter().map(|(_, images)| images.len()).sum(), "image");
    let facts = [
        ["format".into(), format],
        ["name".into(), plate.name().unwrap_or_default().into()],
        [
            "layout".into(),
            format!("{}, {}", count(plate.rows().len(), "row"), count(plate.columns().len(), "column")),
        ],
        ["wells".into(), format!("{}, with {images}", wells.len())],
    ];
    let parts = [
        table(&[], facts.into_iter().filter(|[_, value]| !value.is_empty()).map(Vec::from)),
        well_table(plate.wells()),
        first
            .zip(details)
            .map(|(path, details)| format!("The first image, {}:\n{}", within(path), to_text(&details))),
    ];
    Ok(Vec::from_iter(parts.into_iter().flatten()).join("\n\n"))
}

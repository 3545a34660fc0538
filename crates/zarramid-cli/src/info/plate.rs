//! What `info` says of a plate.

use serde_json::{Map, Value, json};
use zarramid::{Address, Image, Plate, PlateSource, Result, Well};

use super::{Found, to_json, to_text};
use crate::layout::{counted, table};
use crate::terminal;

/// The format and the wells of a plate that has not been converted yet.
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

/// Its wells, and its first image, by which viewers lay out all.
pub fn describe(plate: &Plate, as_json: bool) -> Result<String> {
    let images_of = |well| {
        let images = plate.images(well).inspect_err(|error| terminal::message(format_args!("note: {error}")));
        (well, images.unwrap_or_default())
    };
    let wells: Vec<(&Well, Vec<Address>)> = plate.wells().iter().map(images_of).collect();
    let first = wells.iter().flat_map(|(_, images)| images).next();
    let (format, found) = (
        format!("OME-Zarr {} plate", plate.version()),
        first.map(|path| Image::open(path, None).and_then(Found::of)).transpose()?,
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
            "first_image": found.as_ref().map(to_json),
        });
        return Ok(format!("{all:#}"));
    }

    let count = |count: usize, noun| counted(count as u64, noun);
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
            .zip(found)
            .map(|(path, found)| format!("The first image, {}:\n{}", within(path), to_text(&found))),
    ];
    Ok(Vec::from_iter(parts.into_iter().flatten()).join("\n\n"))
}

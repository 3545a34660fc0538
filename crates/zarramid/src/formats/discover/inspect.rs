//! Tells whether one file or folder is a dataset, and which files it consists of.

use crate::base::{Error, Result, volume};
use crate::formats::dataset::Dataset;
use crate::formats::format::{Format, OpenRequest};
use crate::formats::input::{Input, has_extension};
use crate::formats::list::FORMATS;
use crate::formats::plate::{FieldLayout, PlateOrigin, WellContent};
use crate::formats::scenes::asks_for_plate;
use crate::formats::source::SourceInfo;
use crate::formats::stack::StackFormat;
use crate::storage::{Location, PRIVATE_FOLDER};
use crate::zarr::{LAYOUT, Node, is_image, is_plate, namespace};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum DatasetKind {
    Images,
    /// A file whose scenes are wells.
    Scenes,
    /// A microscope's folder of files.
    Measurement,
    StoredPlate,
}

/// What has to be known of a dataset before it is opened for its conversion.
#[derive(Clone, Copy)]
pub(crate) struct DatasetOutline {
    pub kind: DatasetKind,
    /// The uncompressed size. Of a plate, it is an estimate.
    pub pixel_bytes: u64,
}

/// Returns the format of the dataset at `path`, if it is one. Fails if it should be one, and isn't.
pub(super) fn recognize(
    path: &Location,
    request: OpenRequest,
) -> Result<Option<(&'static dyn Format, Input)>> {
    let name = path.name();
    let is_special = path.local_path().is_some_and(|it| it.exists() && !it.is_file() && !it.is_dir());
    // Editors and BigStitcher keep backups under such names.
    if is_special || name.trim_end_matches(|it: char| it.is_ascii_digit()).ends_with('~') {
        return Ok(None);
    }
    let input = match Input::at(path) {
        Err(_) if has_extension(&name, &["zip"]) => return Ok(None),
        input => input?,
    };
    let is_dataset = |node: &Node| {
        node.is_array || is_image(node) || is_plate(node) || namespace(&node.attributes).contains_key(LAYOUT)
    };
    match (&input, request.format_of(&input)?.filter(|format| format.info() != StackFormat.info())) {
        (Input::Missing(_), _) => Err(Error::not_found(path)),
        // Any other group is a folder like others, which may have images in it.
        (Input::Folder(_, Some(node)), Some(format)) if !is_dataset(node) && !format.is_plate(&input) => {
            Ok(None)
        }
        (_, Some(format)) => Ok(format.holds_images(&input)?.then_some((format, input))),
        (Input::File(..), None)
            if has_known_extension(&name) && !has_extension(&name, &["xml", "zip", "map"]) =>
        {
            Err(Error::damaged(path, "it doesn't begin as files with this extension do"))
        }
        (Input::Folder(..), None)
            if has_extension(&name, &["zarr"]) || path.join(PRIVATE_FOLDER).exists()? =>
        {
            Err(request.unsupported(&input))
        }
        _ => Ok(None),
    }
}

/// Returns the outline of `dataset`, and its files.
pub(super) fn outline(dataset: Dataset, fields: FieldLayout) -> (DatasetOutline, Vec<Location>) {
    let bytes = |info: &SourceInfo| volume(&info.shape).saturating_mul(info.dtype.size()) as u64;
    let Dataset::Plate(plate) = dataset else {
        let all = dataset.into_series();
        let kind = if asks_for_plate(&all, fields != FieldLayout::Placed) {
            DatasetKind::Scenes
        } else {
            DatasetKind::Images
        };
        let pixel_bytes = all.iter().map(|series| bytes(series.source.info())).fold(0, u64::saturating_add);
        return (
            DatasetOutline { kind, pixel_bytes },
            all.iter().flat_map(|series| &series.source.info().files).cloned().collect(),
        );
    };
    let images = || plate.wells.iter().flat_map(|well| &well.images).map(|(_, content)| content);
    let first =
        images().next().and_then(|content| content.open(None).ok()).map_or(1, |it| bytes(it.source.info()));
    let mut files = plate.other_files.clone();
    for content in images() {
        if let WellContent::Fields(well) = content {
            files.extend(well.tiles.iter().map(|tile| well.file(tile)));
        }
    }
    let kind =
        if plate.kind == PlateOrigin::Stored { DatasetKind::StoredPlate } else { DatasetKind::Measurement };
    (DatasetOutline { kind, pixel_bytes: first.saturating_mul(images().count() as u64) }, files)
}

fn has_known_extension(name: &str) -> bool {
    FORMATS.iter().any(|format| has_extension(name, format.info().extensions))
}

/// Returns `name` without the extensions of its format, such as `.ome.tif`.
pub(super) fn stem(name: &str, is_folder: bool) -> &str {
    let is_stripped = if is_folder {
        has_extension(name, &["zarr", "n5"])
    } else {
        has_known_extension(name) || has_extension(name, &["ome"])
    };
    let mut stem = name.rsplit_once('.').filter(|_| is_stripped).map_or(name, |(rest, _)| rest);
    while stem != name && has_extension(stem, &["ome", "companion", "zarr"]) {
        stem = stem.rsplit_once('.').map_or(stem, |(rest, _)| rest);
    }
    if stem.is_empty() { name } else { stem }
}

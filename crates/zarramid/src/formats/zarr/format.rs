//! Recognises and opens Zarr arrays, OME-Zarr images, groups of series, and plates.

use std::sync::Arc;

use super::source::ZarrSource;
use crate::base::{Error, Result};
use crate::formats::choice::{SeriesChoice, choose};
use crate::formats::dataset::Dataset;
use crate::formats::format::{Format, FormatInfo, OpenRequest};
use crate::formats::input::Input;
use crate::formats::plate::PlateSource;
use crate::formats::source::Source;
use crate::zarr::{
    Node, Plate, StoredArray, StoredImage, child_nodes, is_image, is_plate, is_unfinished_plate, open_node,
    series_paths,
};

pub(crate) struct ZarrStoreFormat;

impl Format for ZarrStoreFormat {
    fn info(&self) -> FormatInfo {
        FormatInfo {
            name: "OME-Zarr",
            extensions: &["zarr", "ozx", "zip"],
            description: "Images, groups of series and plates, and plain Zarr arrays; as folders or zip files",
            stacks: false,
        }
    }

    fn recognizes(&self, input: &Input) -> Result<bool> {
        Ok(matches!(input, Input::Folder(_, Some(_))) || self.is_plate(input))
    }

    fn is_plate(&self, input: &Input) -> bool {
        match input {
            Input::Folder(_, Some(node)) if is_plate(node) => true,
            Input::Folder(_, Some(node)) if node.is_array || is_image(node) => false,
            Input::Folder(folder, _) => is_unfinished_plate(folder),
            _ => false,
        }
    }

    fn open(&self, input: Input, request: OpenRequest) -> Result<Dataset> {
        if self.is_plate(&input) {
            return Ok(Dataset::Plate(PlateSource::stored(&Plate::open(input.location())?)?.into()));
        }
        let is_single = matches!(&input, Input::Folder(_, Some(node)) if node.is_array || is_image(node));
        if is_single {
            request.check_single(&input)?;
        }
        match input {
            Input::Folder(_, Some(node)) if node.is_array => {
                Ok(Dataset::Array(Arc::new(ZarrSource::bare(StoredArray::new(*node)?))))
            }
            Input::Folder(_, Some(node)) if is_single => {
                Ok(Dataset::images([ZarrSource::whole(&StoredImage::new(*node)?)]))
            }
            Input::Folder(_, Some(group)) => open_series_group(&group, request.series),
            other => Err(Error::not_found(other.location())),
        }
    }
}

/// Opens the images of a group in the bioformats2raw layout.
fn open_series_group(group: &Node, wanted: SeriesChoice) -> Result<Dataset> {
    let location = &group.location;
    let Some(paths) = series_paths(group)? else {
        let problem = match &*child_nodes(location)? {
            [] => "this Zarr group is empty. Check the path, and that all of it was copied".into(),
            nodes => format!(
                "this Zarr group is not an image. Give the path of an image or array within it: {nodes:?}"
            ),
        };
        return Err(Error::format(location, problem));
    };
    let image = |path: &String| {
        let within = location.descend(path)?;
        let Some(node) = open_node(&within)?.filter(is_image) else {
            let problem = "it is listed as an image, but is not one. Check that all of it was copied";
            return Err(Error::format(within, problem));
        };
        Ok(ZarrSource::whole(&StoredImage::new(node)?))
    };
    let summary = |path: &String| image(path).map(|source| source.info().into()).unwrap_or_default();
    choose(location, wanted, paths, summary)?
        .iter()
        .map(image)
        .collect::<Result<Vec<_>>>()
        .map(Dataset::images)
}

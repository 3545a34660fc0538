//! Telling what is at a path, by its contents and not by its name.

use std::{path::Path, sync::Arc};

use super::choice::choose;
use super::file::InputFile;
use super::npy::{self, Npy};
use super::png::{self, Png};
use super::tiff::{self, Tiff};
use super::{Arranged, Source, ZarrSource, planes, vendor};
use crate::commit::{is_committing, open_node};
use crate::error::{Error, Result, refuse};
use crate::ngff::{Description, LABELS, StoredImage, TABLES, is_image, namespace, series_paths};
use crate::store::{Kind, Location};
use crate::zarr::{Node, StoredArray};

const READABLE: &str =
    "Give a TIFF, a PNG, a folder of those, a .npy file, a Zarr array or an OME-Zarr image";
const LOOKS: usize = 3;

/// Something that holds pixels.
pub(crate) enum Found {
    Image(Box<StoredImage>),
    Array(Box<StoredArray>),
    Tiff(Arc<dyn Source>),
    Png(Arc<dyn Source>),
    Npy(Arc<dyn Source>),
}

/// Opens a TIFF, a PNG, a `.npy` file, a Zarr array, or level 0 of an OME-Zarr image, with its axes as they come.
/// A folder of pictures, a glob, or a pattern such as `img_t{t}_z{z}.tif` is one image.
///
/// `series` picks one image of a file that holds several.
pub fn open_source(path: impl AsRef<Path>, series: Option<usize>) -> Result<Arc<dyn Source>> {
    Ok(match find(&Location::new(path.as_ref())?, series)? {
        Found::Image(image) => {
            let location = &image.node.location;
            let children =
                [LABELS, TABLES].into_iter().filter(|child| location.join(child).exists().unwrap_or(false));
            let notices =
                children.map(|child| format!("{location}: only the image is read, not its {child}"));
            Arc::new(ZarrSource::whole(&image).with_notices(notices))
        }
        found => found.into_source(),
    })
}

impl Found {
    /// Its pixels; an image's are level 0.
    pub fn into_source(self) -> Arc<dyn Source> {
        match self {
            Self::Tiff(source) | Self::Png(source) | Self::Npy(source) => source,
            Self::Array(array) => Arc::new(ZarrSource::bare(*array)),
            Self::Image(image) => Arc::new(ZarrSource::whole(&image)),
        }
    }
}

/// What is at `location`. A look that a commit cuts across, as when a mosaic grows, is taken again.
pub(crate) fn find(location: &Location, series: Option<usize>) -> Result<Found> {
    for _ in 0..LOOKS {
        let before = Node::stamps(location)?;
        let found = look(location, series);
        if Node::stamps(location)? == before && !(found.is_err() && is_committing(location)) {
            return found;
        }
    }
    look(location, series)
}

/// What is at one path, or what the pictures at several make up.
pub(crate) fn find_among(paths: &[Location], series: Option<usize>) -> Result<Found> {
    match paths {
        [only] => find(only, series),
        several => planes::listed(several, series),
    }
}

fn look(location: &Location, series: Option<usize>) -> Result<Found> {
    let found = match location.kind()? {
        None => return planes::matching(location, series)?.ok_or_else(|| Error::absent(location)),
        Some(Kind::File) if location.is_archived() => {
            return Err(Error::format(location, "only Zarr is read within a zip file. Unzip it first"));
        }
        Some(Kind::File) => in_file(location.path(), series)?,
        Some(Kind::Folder) => match open_node(location)? {
            Some(node) if node.is_array => Found::Array(StoredArray::new(node)?.into()),
            Some(node) if is_image(&node) => Found::Image(StoredImage::new(node)?.into()),
            Some(group) => return in_group(&group, series),
            None if location.is_archived() => {
                return Err(Error::format(
                    location,
                    "this is not a Zarr store in a zip file. Unzip it first",
                ));
            }
            None => {
                let problem = format!("this folder is not a Zarr store, and has no pictures. {READABLE}");
                return planes::in_folder(location, series)?.ok_or_else(|| Error::format(location, problem));
            }
        },
    };
    if let Some(series) = series.filter(|&series| series > 0 && !matches!(found, Found::Tiff(_))) {
        refuse!("{location}: it holds one image, so it has no series {series}. Leave that option out");
    }
    Ok(found)
}

/// What a file holds. It is opened once.
pub(crate) fn in_file(path: &Path, series: Option<usize>) -> Result<Found> {
    let file = InputFile::open(path)?;
    let start = &mut [0; 8][..file.len.min(8) as usize];
    file.read_at(0, start)?;
    if tiff::has_signature(start) {
        return Ok(Found::Tiff(Arc::new(Tiff::new(file, series)?)));
    }
    if start == png::SIGNATURE {
        return Ok(Found::Png(Arc::new(Png::new(file)?)));
    }
    if start.trim_ascii_start().starts_with(b"<") || start.starts_with("\u{feff}<".as_bytes()) {
        let tiff = Tiff::of_companion(path, series)?;
        let problem = format!("this XML is not OME's. {READABLE}");
        return tiff.map(|tiff| Found::Tiff(Arc::new(tiff))).ok_or_else(|| Error::format(file, problem));
    }
    if !start.starts_with(npy::SIGNATURE) {
        if let Some(refusal) = vendor::refusal(path, start).filter(|_| !start.is_empty()) {
            return Err(refusal);
        }
        let problem = if start.is_empty() { "the file is empty" } else { "this kind of file is not read" };
        return Err(Error::format(file, format_args!("{problem}. {READABLE}")));
    }
    let npy = Npy::new(file)?;
    let (rank, reversed) = (npy.info().shape.len(), npy.is_fortran);
    let origins = (0..rank).map(|axis| Some(if reversed { rank - 1 - axis } else { axis }));
    Ok(Found::Npy(Arc::new(Arranged::new(npy, origins, Description::default()))))
}

/// The image in a group of the bioformats2raw layout, whose images are `0`, `1` and so on.
fn in_group(group: &Node, series: Option<usize>) -> Result<Found> {
    let (location, ome) = (&group.location, namespace(&group.attributes));
    if let Some(plate) = ome.get("plate") {
        let well = plate["wells"][0]["path"].as_str().unwrap_or("A/01");
        let problem = format!(
            "this is a plate, not an image. Open it as a plate, or give an image in it, such as {well}/0"
        );
        return Err(Error::format(location, problem));
    }
    let Some(paths) = series_paths(group)? else {
        let names = location.list()?;
        let is_child = |name: &&String| matches!(Node::read(&location.join(name)), Ok(Some(_)));
        let children: Vec<_> = names.iter().filter(is_child).take(8).collect();
        let problem = format!(
            "this Zarr group is not an image. Give the path of an image or array within it: {children:?}"
        );
        return Err(Error::format(location, problem));
    };
    let image = |path: &String| {
        let within = location.descend(path)?;
        match open_node(&within)?.filter(is_image) {
            Some(node) => Ok(Found::Image(StoredImage::new(node)?.into())),
            None => {
                Err(Error::format(within, "it is listed as an image, but is none. Check that all was copied"))
            }
        }
    };
    let summary =
        |path: &String| image(path).map(|found| found.into_source().info().into()).unwrap_or_default();
    image(&choose(location, series, paths, summary)?)
}

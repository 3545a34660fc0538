//! Telling what is at a path, by its contents and not by its name.

use std::sync::Arc;

use super::choice::{SeriesChoice, SeriesSummary, choose};
use super::input_file::InputFile;
use super::npy::{self, Npy};
use super::png::{self, Png};
use super::source::{Source, Transposed};
use super::tiff::{self, Tiff};
use super::zarr::ZarrSource;
use super::{stack, unsupported};
use crate::base::{Error, Result};
use crate::storage::{Address, EntryKind, Location};
use crate::zarr::{
    Description, Node, StoredArray, StoredImage, is_committing, is_image, namespace, open_node, series_paths,
    unlisted,
};

const READABLE: &str =
    "Give a TIFF, a PNG, a folder of those, a .npy file, a Zarr array or an OME-Zarr image";
const LOOKS: usize = 3;

/// Something that holds pixels.
pub(crate) enum Found {
    Image(Box<StoredImage>),
    Array(Box<StoredArray>),
    /// An image in other files than Zarr's, and what those are called.
    Picture(Arc<dyn Source>, &'static str),
    Npy(Arc<dyn Source>),
}

/// Opens a TIFF, a PNG, a `.npy` file, a Zarr array, or level 0 of an OME-Zarr image, with its axes as they come.
/// A folder of pictures, a glob, or a pattern such as `img_t{t}_z{z}.tif` is one image.
///
/// `series` picks one image of a file that holds several.
pub fn open_source(path: impl Into<Address>, series: Option<usize>) -> Result<Arc<dyn Source>> {
    find(&Location::new(path)?, series).map(Found::into_source)
}

impl Found {
    /// Its pixels; an image's are level 0.
    pub fn into_source(self) -> Arc<dyn Source> {
        match self {
            Self::Picture(source, _) | Self::Npy(source) => source,
            Self::Array(array) => Arc::new(ZarrSource::bare(*array)),
            Self::Image(image) => Arc::new(ZarrSource::whole(&image)),
        }
    }
}

/// What is at `location`.
pub(crate) fn find(location: &Location, series: Option<usize>) -> Result<Found> {
    Ok(find_among(std::slice::from_ref(location), series.into())?.remove(0))
}

/// The series that are `wanted` of what is at one path, or of what the pictures at several make up.
pub(crate) fn find_among(paths: &[Location], wanted: SeriesChoice) -> Result<Vec<Found>> {
    let [location] = paths else { return stack::listed(paths, wanted) };
    // A look that a commit cuts across, as when a mosaic grows, is taken again.
    for _ in 0..LOOKS {
        let before = Node::stamps(location)?;
        let found = look(location, wanted);
        if Node::stamps(location)? == before && !(found.is_err() && is_committing(location)) {
            return found;
        }
    }
    look(location, wanted)
}

fn look(location: &Location, wanted: SeriesChoice) -> Result<Vec<Found>> {
    let alone = |found| choose(location, wanted, vec![found], |_| SeriesSummary::default());
    let unread = |problem: &str| Err(Error::format(location, problem));
    match location.kind()? {
        None => stack::matching(location, wanted)?.ok_or_else(|| Error::absent(location)),
        Some(EntryKind::File) if location.names_an_archive() => {
            unread("a zip file is read only from a disk. Download it first")
        }
        Some(EntryKind::File) => all_in_file(location, wanted),
        Some(EntryKind::Folder) => match open_node(location)? {
            Some(node) if node.is_array => alone(Found::Array(StoredArray::new(node)?.into())),
            Some(node) if is_image(&node) => alone(Found::Image(StoredImage::new(node)?.into())),
            Some(group) => in_group(&group, wanted),
            None => match (stack::in_folder(location, wanted)?, &*children(location)?) {
                (Some(found), _) => Ok(found),
                (None, []) => {
                    unread(&format!("this folder is not a Zarr store, and has no pictures. {READABLE}"))
                }
                (None, stores) => unread(&format!(
                    "this folder is not a Zarr store. Give one within it, such as {stores:?}; or if a write of \
                     several series stopped here, run that again with --resume"
                )),
            },
        },
    }
}

/// The first few arrays and groups in a folder.
fn children(folder: &Location) -> Result<Vec<String>> {
    Ok(unlisted(folder, |_| false)?.into_iter().take(8).collect())
}

/// What a file holds. It is opened once.
pub(crate) fn in_file(path: &Location, series: Option<usize>) -> Result<Found> {
    Ok(all_in_file(path, series.into())?.remove(0))
}

pub(super) fn all_in_file(path: &Location, wanted: SeriesChoice) -> Result<Vec<Found>> {
    let file = InputFile::open(path)?;
    let start = &mut [0; 8][..file.len.min(8) as usize];
    file.read_at(0, start)?;
    let found = |all: Vec<Tiff>| all.into_iter().map(|tiff| Found::Picture(Arc::new(tiff), "TIFF")).collect();
    let alone = |found| choose(path, wanted, vec![found], |_| SeriesSummary::default());
    if tiff::has_signature(start) {
        return Tiff::open(file, wanted).map(found);
    }
    if start == png::SIGNATURE {
        return alone(Found::Picture(Arc::new(Png::new(file)?), "PNG"));
    }
    if start.trim_ascii_start().starts_with(b"<") || start.starts_with("\u{feff}<".as_bytes()) {
        let problem = format!("this XML is not OME's. {READABLE}");
        return Tiff::of_companion(path, wanted)?.map(found).ok_or_else(|| Error::format(file, problem));
    }
    if !start.starts_with(npy::SIGNATURE) {
        if let Some(refusal) = unsupported::refusal(path.path(), start).filter(|_| !start.is_empty()) {
            return Err(refusal);
        }
        let problem = if start.is_empty() { "the file is empty" } else { "this kind of file is not read" };
        return Err(Error::format(file, format_args!("{problem}. {READABLE}")));
    }
    let npy = Npy::new(file)?;
    let (rank, reversed) = (npy.info().shape.len(), npy.is_fortran);
    let origins = (0..rank).map(|axis| Some(if reversed { rank - 1 - axis } else { axis }));
    alone(Found::Npy(Arc::new(Transposed::new(npy, origins, Description::default()))))
}

/// The images in a group of the bioformats2raw layout.
fn in_group(group: &Node, wanted: SeriesChoice) -> Result<Vec<Found>> {
    let (location, ome) = (&group.location, namespace(&group.attributes));
    if let Some(plate) = ome.get("plate") {
        let well = plate["wells"][0]["path"].as_str().unwrap_or("A/01");
        let problem = format!(
            "this is a plate, not an image. Open it as a plate, or give an image in it, such as {well}/0"
        );
        return Err(Error::format(location, problem));
    }
    let Some(paths) = series_paths(group)? else {
        let problem = match &*children(location)? {
            [] => "this Zarr group is empty. Check the path, and that all was copied".into(),
            nodes => format!(
                "this Zarr group is not an image. Give the path of an image or array within it: {nodes:?}"
            ),
        };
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
    choose(location, wanted, paths, summary)?.iter().map(image).collect()
}

/// The OME-Zarr image at `location`, to which something is to be added.
pub(crate) fn stored_image(location: &Location) -> Result<StoredImage> {
    match find(location, None)? {
        Found::Image(image) if image.node.location == *location => Ok(*image),
        _ => Err(Error::format(
            location,
            "this is not an OME-Zarr image. Convert it, or write it as an image, first",
        )),
    }
}

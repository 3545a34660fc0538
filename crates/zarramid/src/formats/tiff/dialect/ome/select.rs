//! Finds the images that a file's OME-XML describes.

use roxmltree::Node;

use super::files::FileTable;
use super::xml::{OmeImage, child, children, number, parse};
use super::{metadata, planes};
use crate::base::{Error, Result};
use crate::formats::tiff::dialect::context::{DialectError, DialectInput, mismatch};
use crate::formats::tiff::dialect::members;
use crate::formats::tiff::series::TiffSeries;
use crate::formats::tiff::structure::{Directory, Page, TiffFile, decode_text, tag};
use crate::storage::Location;

pub(crate) fn recognizes(description: &str) -> bool {
    description.trim_start().starts_with('<')
        && (description.contains("<OME") || description.contains(":OME "))
}

/// Reads a companion file, and opens the first TIFF that it names. Returns `None` if `path` isn't OME-XML.
pub(crate) fn read_companion(path: &Location) -> Result<Option<(TiffFile, String)>> {
    let text = decode_text(&TiffFile::read_sidecar(path)?);
    if !recognizes(&text) {
        return Ok(None);
    }
    let document = parse(&text).map_err(|failure| match failure {
        DialectError::Mismatch(reason) => Error::damaged(path, reason),
        DialectError::Fatal(error) => error,
    })?;
    let mut links = document.descendants().filter(|node| node.tag_name().name() == "UUID");
    let Some(name) = links.find_map(|link| link.attribute("FileName")) else {
        return Err(Error::format(path, "this OME-XML names no TIFF file. Give the image file instead"));
    };
    let first = TiffFile::open(&members::existing(path, name)?)?;
    if first.path.parent() != path.parent() {
        return Err(Error::format(path, "its TIFF files are in another folder. Give one of those"));
    }
    Ok(Some((first, text)))
}

pub(crate) fn select(context: &DialectInput) -> Result<Vec<TiffSeries>, DialectError> {
    let document = parse(&context.description)?;
    let root = document.root_element();
    let uuid = root.attribute("UUID");
    let Some(name) = child(root, "BinaryOnly").and_then(|link| link.attribute("MetadataFile")) else {
        return select_in(context, root, FileTable::new(context, root, uuid, None));
    };
    let path = members::path_of(&context.file.path, name)?;
    if !path.is_file()? {
        mismatch!("it is kept in {name:?}, which is missing");
    }
    // The document is in another TIFF of the set, or in a companion file of its own.
    let (text, master) = match TiffFile::open(&path) {
        Ok(master) => {
            let first = Directory::read(&master, Page::scan(&master)?[0].directory)?;
            (first.text(tag::IMAGE_DESCRIPTION)?, Some(name))
        }
        Err(_) => (decode_text(&TiffFile::read_sidecar(&path)?), None),
    };
    let shared = parse(&text)?;
    let files = FileTable::new(context, shared.root_element(), uuid, master);
    select_in(context, shared.root_element(), files)
}

fn select_in<'a>(
    context: &DialectInput,
    root: Node<'a, 'a>,
    files: FileTable<'a>,
) -> Result<Vec<TiffSeries>, DialectError> {
    let mut images: Vec<_> = children(root, "Image").filter_map(OmeImage::new).collect();
    let is_alone = images.len() == 1;
    if !is_alone {
        images.retain(|image| children(image.pixels, "TiffData").any(has_planes));
    }
    let all = Vec::from_iter(images.iter().flat_map(|image| children(image.pixels, "TiffData")));
    let (listed, missing) = (images.len(), if is_alone { None } else { files.missing_if_alone(&all)? });
    images
        .retain(|image| missing.is_none() || children(image.pixels, "TiffData").any(|run| files.is_own(run)));
    let notice = missing
        .filter(|_| images.len() < listed)
        .map(|name| format!("the series in files that are missing, such as {name:?}, are left out"));
    if !images.iter().all(OmeImage::is_associated) {
        images.retain(|image| !image.is_associated());
    }
    if images.is_empty() {
        mismatch!("it lists no image that is stored in TIFF pages");
    }
    let described = |image: &OmeImage<'a>| {
        let mut series = planes::assemble(image, files.clone(), is_alone)?;
        metadata::apply(image, &mut series);
        series.notices.extend(notice.clone());
        Ok(series)
    };
    context.choose(images, OmeImage::summary)?.iter().map(described).collect()
}

/// Bio-Formats marks an image without planes by a bare `PlaneCount="0"`. Other writers add a page, and mean 1.
fn has_planes(tiff_data: Node) -> bool {
    number(tiff_data, "PlaneCount") != Some(0) || tiff_data.has_attribute("IFD") || tiff_data.has_children()
}

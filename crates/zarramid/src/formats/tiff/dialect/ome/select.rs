//! Finds the images that a file's OME-XML describes.

use roxmltree::Node;

use super::files::FileTable;
use super::image::OmeImage;
use super::modulo::{self, Folds};
use super::{metadata, planes};
use crate::base::{Error, Result, if_usable};
use crate::formats::binary::decode_text;
use crate::formats::dimensions::MAX_PLANES;
use crate::formats::input_file::InputFile;
use crate::formats::members;
use crate::formats::source::MetadataFile;
use crate::formats::tiff::dialect::context::{DialectError, DialectInput, mismatch, parse_xml};
use crate::formats::tiff::dialect::micromanager::PlaneJson;
use crate::formats::tiff::export::exported_descriptions;
use crate::formats::tiff::series::TiffSeries;
use crate::formats::tiff::structure::{Directory, Page, TiffFile, tag};
use crate::formats::xml::{self, child, children, number};
use crate::storage::Location;
use std::rc::Rc;

pub(crate) fn recognizes(context: &DialectInput) -> bool {
    is_document(&context.description)
}

fn is_document(description: &str) -> bool {
    description.trim_start().starts_with('<')
        && (description.contains("<OME") || description.contains(":OME "))
}

/// Reads a companion file, and opens the first TIFF that it names. Returns `None` if `path` isn't OME-XML.
pub(crate) fn read_companion(path: &Location) -> Result<Option<(TiffFile, String)>> {
    let text = decode_text(&InputFile::read_sidecar(path)?);
    if !is_document(&text) {
        return Ok(None);
    }
    let document = xml::parse(&text).map_err(|problem| Error::damaged(path, problem))?;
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
    let document = parse_xml(&context.description)?;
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
        Err(_) => (decode_text(&InputFile::read_sidecar(&path)?), None),
    };
    let shared = parse_xml(&text)?;
    let files = FileTable::new(context, shared.root_element(), uuid, master);
    let (mut all, own) = (
        select_in(context, shared.root_element(), files)?,
        MetadataFile::text("companion.ome.xml", text.clone()),
    );
    all.iter_mut().for_each(|series| series.acquisition.metadata.push(own.clone()));
    Ok(all)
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
    let tolerate = |name| {
        let problem = format_args!("it is one of a set of files, and others such as {name:?} are missing");
        context.request.tolerate(context.file, problem, "only its own series are read")
    };
    let notice = missing.filter(|_| images.len() < listed).map(tolerate).transpose()?;
    if !images.iter().all(OmeImage::is_associated) {
        images.retain(|image| !image.is_associated());
    }
    if images.is_empty() {
        mismatch!("it lists no image that is stored in TIFF pages");
    }
    let images_left = images.len();
    let (annotations, mut parts) = (modulo::annotations(root), Vec::new());
    for image in images {
        let folds = Rc::new(Folds::of(&image, &annotations)?);
        parts.extend((0..folds.series_count()).map(|part| (image, folds.clone(), part)));
        if parts.len() > MAX_PLANES {
            mismatch!("it describes over {MAX_PLANES} series");
        }
    }
    let summary = |(image, folds, part): &(OmeImage, Rc<Folds>, usize)| {
        image.summary(|stack| folds.dimensions(stack), *part)
    };
    let chosen = context.choose(parts, summary)?;
    let mut all = Vec::new();
    for parts in chosen.chunk_by(|a, b| a.0.pixels == b.0.pixels) {
        let (image, folds, _) = &parts[0];
        let (mut planes, elements) =
            (planes::assemble(image, files.clone(), is_alone)?, metadata::plane_elements(image));
        planes.notices.extend(notice.clone());
        if folds.dimensions(&planes.stack).series_count() != folds.series_count() {
            mismatch!("it folds a dimension into the samples of its pixels");
        }
        all.extend(
            parts
                .iter()
                .map(|&(.., part)| metadata::series(image, &planes, &elements, folds, part, context.request)),
        );
    }
    let camera = PlaneJson::parse(&if_usable(context.first.text(tag::MICROMANAGER))?.unwrap_or_default());
    all.iter_mut().for_each(|series| camera.orient(&mut series.acquisition));
    let exported =
        exported_descriptions(&context.description).into_iter().skip(context.request.series.first());
    all.iter_mut()
        .zip(exported.filter(|_| listed == images_left))
        .for_each(|(series, own)| series.exported = Some(own));
    Ok(all)
}

/// Bio-Formats marks an image without planes by a bare `PlaneCount="0"`. Other writers add a page, and mean 1.
fn has_planes(tiff_data: Node) -> bool {
    number(tiff_data, "PlaneCount") != Some(0) || tiff_data.has_attribute("IFD") || tiff_data.has_children()
}

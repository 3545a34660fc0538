//! OME-TIFF: an XML document lists the images, and says which page of which file holds each plane.

mod files;
mod metadata;
mod planes;

use quick_xml::events::Event;
use roxmltree::{Document, Node, ParsingOptions};

use super::{Context, Failure, members, mismatch};
use crate::error::{Error, Result};
use crate::ngff::AxisName::{self, C, T, X, Y, Z};
use crate::source::choice::Summary;
use crate::source::tiff::series::Series;
use crate::source::tiff::structure::{Directory, Page, TiffFile, decode_text, tag};
use crate::store::Location;
use files::Files;

/// Bounds the memory of a parsed document, with room for a million planes.
const MAX_XML_NODES: u32 = 1 << 23;

/// The parser calls itself for each level.
const MAX_XML_DEPTH: usize = 128;

/// What converters call the pictures that come with a slide.
const ASIDES: [&str; 5] = ["label image", "macro image", "overview image", "thumbnail image", "thumbnail"];

pub(super) fn recognizes(description: &str) -> bool {
    description.trim_start().starts_with('<')
        && (description.contains("<OME") || description.contains(":OME "))
}

/// The first TIFF that a companion file names, and its text; `None` if `path` is no such file.
pub(in crate::source::tiff) fn companion(path: &Location) -> Result<Option<(TiffFile, String)>> {
    let text = decode_text(TiffFile::sidecar(path)?).trim_start_matches('\u{feff}').to_owned();
    if !recognizes(&text) {
        return Ok(None);
    }
    let document = parse(&text).map_err(|failure| match failure {
        Failure::Mismatch(reason) => Error::damaged(path, reason),
        Failure::Fatal(error) => error,
    })?;
    let mut links = document.descendants().filter(|node| node.tag_name().name() == "UUID");
    let Some(name) = links.find_map(|link| link.attribute("FileName")) else {
        return Err(Error::format(path, "this OME-XML names no TIFF file. Give the image's own file"));
    };
    let first = TiffFile::open(&members::existing(path, name)?)?;
    if first.path.parent() != path.parent() {
        return Err(Error::format(path, "its TIFF files are in another folder. Give one of those"));
    }
    Ok(Some((first, text)))
}

pub(super) fn select(context: &Context) -> Result<Vec<Series>, Failure> {
    let own = parse(&context.description)?;
    let uuid = own.root_element().attribute("UUID");
    let Some(name) = child(own.root_element(), "BinaryOnly").and_then(|link| link.attribute("MetadataFile"))
    else {
        return select_in(context, own.root_element(), Files::new(context, own.root_element(), uuid, None));
    };
    let path = members::path_of(&context.file.path, name)?;
    if !path.is_file()? {
        mismatch!("it is kept in {name:?}, which is missing");
    }
    // The document is in another TIFF of the set, or in a companion file of its own.
    let (text, home) = match TiffFile::open(&path) {
        Ok(master) => {
            let first = Directory::read(&master, Page::scan(&master)?[0].directory)?;
            (first.text(tag::IMAGE_DESCRIPTION)?, Some(name))
        }
        Err(_) => (decode_text(TiffFile::sidecar(&path)?), None),
    };
    let shared = parse(&text)?;
    let files = Files::new(context, shared.root_element(), uuid, home);
    select_in(context, shared.root_element(), files)
}

fn select_in<'a>(context: &Context, root: Node<'a, 'a>, files: Files<'a>) -> Result<Vec<Series>, Failure> {
    let mut images: Vec<_> = children(root, "Image").filter_map(Image::new).collect();
    let is_alone = images.len() == 1;
    if !is_alone {
        images.retain(|image| children(image.pixels, "TiffData").any(has_planes));
    }
    let all = Vec::from_iter(images.iter().flat_map(|image| children(image.pixels, "TiffData")));
    let (listed, missing) = (images.len(), if is_alone { None } else { files.left_behind(&all)? });
    images.retain(|image| missing.is_none() || children(image.pixels, "TiffData").any(|it| files.is_own(it)));
    let notice = missing
        .filter(|_| images.len() < listed)
        .map(|name| format!("the series in files that are missing, such as {name:?}, are left out"));
    if !images.iter().all(Image::is_aside) {
        images.retain(|image| !image.is_aside());
    }
    if images.is_empty() {
        mismatch!("it lists no image that is stored in TIFF pages");
    }
    let described = |image: &Image<'a>| {
        let mut series = planes::assemble(image, files.clone(), is_alone)?;
        metadata::apply(image, &mut series);
        series.notices.extend(notice.clone());
        Ok(series)
    };
    context.choose(images, Image::summary)?.iter().map(described).collect()
}

/// Bio-Formats gives an image without planes a bare count of 0. Others give that with a page, and mean one.
fn has_planes(tiff_data: Node) -> bool {
    number(tiff_data, "PlaneCount") != Some(0) || tiff_data.has_attribute("IFD") || tiff_data.has_children()
}

fn parse(text: &str) -> Result<Document<'_>, Failure> {
    if is_too_deep(text) {
        mismatch!("its XML is nested over {MAX_XML_DEPTH} deep");
    }
    let options = ParsingOptions { nodes_limit: MAX_XML_NODES, ..ParsingOptions::default() };
    match Document::parse_with_options(text.trim(), options) {
        Ok(document) => Ok(document),
        Err(error) => mismatch!("its XML can't be read ({})", error.to_string().escape_debug()),
    }
}

fn is_too_deep(text: &str) -> bool {
    let (mut reader, mut depth) = (quick_xml::Reader::from_str(text), 0_usize);
    reader.config_mut().check_end_names = false;
    while depth <= MAX_XML_DEPTH {
        match reader.read_event() {
            Ok(Event::Start(_)) => depth += 1,
            Ok(Event::End(_)) => depth = depth.saturating_sub(1),
            Ok(Event::Eof) | Err(_) => return false,
            Ok(_) => {}
        }
    }
    true
}

/// The child elements with this name, in whichever version's namespace.
fn children<'a>(parent: Node<'a, 'a>, name: &'static str) -> impl Iterator<Item = Node<'a, 'a>> {
    parent.children().filter(move |node| node.tag_name().name() == name)
}

fn child<'a>(parent: Node<'a, 'a>, name: &'static str) -> Option<Node<'a, 'a>> {
    children(parent, name).next()
}

fn number<N: std::str::FromStr>(node: Node, attribute: &str) -> Option<N> {
    // Some writers follow their locale.
    node.attribute(attribute)?.trim().replace(',', ".").parse().ok()
}

/// The name of an axis's attribute, such as `SizeZ`.
fn key(prefix: &str, axis: AxisName) -> String {
    format!("{prefix}{}", axis.letter().to_ascii_uppercase())
}

/// An `Image` element.
struct Image<'a> {
    name: Option<&'a str>,
    pixels: Node<'a, 'a>,
}

impl<'a> Image<'a> {
    fn new(element: Node<'a, 'a>) -> Option<Self> {
        Some(Self {
            name: element.attribute("Name").filter(|name| !name.is_empty()),
            pixels: child(element, "Pixels")?,
        })
    }

    fn is_aside(&self) -> bool {
        self.name.is_some_and(|name| ASIDES.iter().any(|aside| aside.eq_ignore_ascii_case(name)))
    }

    /// The length of an axis, or 0 if it isn't given. Each sample counts as a channel.
    fn size(&self, axis: AxisName) -> usize {
        number(self.pixels, &key("Size", axis)).unwrap_or(0)
    }

    /// The axes along which pages are stacked, slowest first.
    fn stack_order(&self) -> Option<[AxisName; 3]> {
        let letters = self.pixels.attribute("DimensionOrder")?.strip_prefix("XY")?;
        let mut order: [_; 3] = AxisName::parse_all(letters).ok()?.try_into().ok()?;
        order.reverse();
        [T, C, Z].iter().all(|axis| order.contains(axis)).then_some(order)
    }

    fn summary(&self) -> Summary {
        let stack = self.stack_order().unwrap_or([T, C, Z]).into_iter().filter(|&axis| self.size(axis) > 1);
        Summary {
            name: self.name.map(String::from),
            axes: stack.chain([Y, X]).map(|axis| (axis, self.size(axis))).collect(),
            dtype: self.type_name().into(),
        }
    }

    /// The pixel type, by our name for it.
    fn type_name(&self) -> &'a str {
        match self.pixels.attribute("Type").or(self.pixels.attribute("PixelType")).unwrap_or_default() {
            "bit" => "bool",
            "float" => "float32",
            "double" => "float64",
            other => other,
        }
    }
}

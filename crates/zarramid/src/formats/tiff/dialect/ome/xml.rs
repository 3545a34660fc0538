//! Parses OME-XML, within limits on its size and depth.

use quick_xml::events::Event;
use roxmltree::{Document, Node, ParsingOptions};

use crate::base::Result;
use crate::formats::choice::SeriesSummary;
use crate::formats::tiff::dialect::context::{DialectError, mismatch};
use crate::zarr::AxisName::{self, C, T, X, Y, Z};

/// Bounds the memory of a parsed document, with room for a million planes.
const MAX_XML_NODES: u32 = 1 << 23;

/// Bounds the recursion of the parser.
const MAX_XML_DEPTH: usize = 128;

/// The names that converters give to a slide's associated images.
const ASSOCIATED_IMAGES: [&str; 5] =
    ["label image", "macro image", "overview image", "thumbnail image", "thumbnail"];

pub(super) fn parse(text: &str) -> Result<Document<'_>, DialectError> {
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

/// Returns the child elements with this name, in any namespace.
pub(super) fn children<'a>(parent: Node<'a, 'a>, name: &'static str) -> impl Iterator<Item = Node<'a, 'a>> {
    parent.children().filter(move |node| node.tag_name().name() == name)
}

pub(super) fn child<'a>(parent: Node<'a, 'a>, name: &'static str) -> Option<Node<'a, 'a>> {
    children(parent, name).next()
}

pub(super) fn number<N: std::str::FromStr>(node: Node, attribute: &str) -> Option<N> {
    // Some writers use their locale's decimal comma.
    node.attribute(attribute)?.trim().replace(',', ".").parse().ok()
}

/// Returns the name of an axis's attribute, such as `SizeZ`.
pub(super) fn key(prefix: &str, axis: AxisName) -> String {
    format!("{prefix}{}", axis.letter().to_ascii_uppercase())
}

/// An `Image` element.
pub(super) struct OmeImage<'a> {
    pub(super) name: Option<&'a str>,
    pub(super) pixels: Node<'a, 'a>,
}

impl<'a> OmeImage<'a> {
    pub(super) fn new(element: Node<'a, 'a>) -> Option<Self> {
        Some(Self {
            name: element.attribute("Name").filter(|name| !name.is_empty()),
            pixels: child(element, "Pixels")?,
        })
    }

    pub(super) fn is_associated(&self) -> bool {
        self.name.is_some_and(|name| ASSOCIATED_IMAGES.iter().any(|known| known.eq_ignore_ascii_case(name)))
    }

    /// Returns the length of an axis, or 0 if it isn't given. Each sample counts as a channel.
    pub(super) fn size(&self, axis: AxisName) -> usize {
        number(self.pixels, &key("Size", axis)).unwrap_or(0)
    }

    /// Returns the axes along which pages are stacked, slowest first.
    pub(super) fn stack_order(&self) -> Option<[AxisName; 3]> {
        let letters = self.pixels.attribute("DimensionOrder")?.strip_prefix("XY")?;
        let mut order: [_; 3] = AxisName::parse_all(letters).ok()?.try_into().ok()?;
        order.reverse();
        [T, C, Z].iter().all(|axis| order.contains(axis)).then_some(order)
    }

    pub(super) fn summary(&self) -> SeriesSummary {
        let stack = self.stack_order().unwrap_or([T, C, Z]).into_iter().filter(|&axis| self.size(axis) > 1);
        SeriesSummary {
            name: self.name.map(String::from),
            axes: stack.chain([Y, X]).map(|axis| (axis, self.size(axis))).collect(),
            dtype: self.type_name().into(),
        }
    }

    /// Returns NumPy's name for the pixel type.
    pub(super) fn type_name(&self) -> &'a str {
        match self.pixels.attribute("Type").or(self.pixels.attribute("PixelType")).unwrap_or_default() {
            "bit" => "bool",
            "float" => "float32",
            "double" => "float64",
            other => other,
        }
    }
}

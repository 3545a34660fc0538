//! Parses XML metadata within limits on its size and depth, and finds things in it.

use std::str::FromStr;

use quick_xml::events::Event;
use roxmltree::{Document, Node, ParsingOptions};

/// Bounds the memory of a parsed document, with room for a million planes.
const MAX_NODES: u32 = 1 << 23;

/// Bounds the recursion of the parser.
const MAX_DEPTH: usize = 128;

/// Parses `text`, or returns the problem with it.
pub(super) fn parse(text: &str) -> Result<Document<'_>, String> {
    check_depth(text)?;
    let options = ParsingOptions { nodes_limit: MAX_NODES, ..ParsingOptions::default() };
    Document::parse_with_options(text.trim_end_matches('\0').trim(), options)
        .map_err(|error| format!("its XML can't be read ({})", error.to_string().escape_debug()))
}

pub(super) fn check_depth(text: &str) -> Result<(), String> {
    let (mut reader, mut depth) = (quick_xml::Reader::from_str(text), 0_usize);
    reader.config_mut().check_end_names = false;
    while depth <= MAX_DEPTH {
        match reader.read_event() {
            Ok(Event::Start(_)) => depth += 1,
            Ok(Event::End(_)) => depth = depth.saturating_sub(1),
            Ok(Event::Eof) | Err(_) => return Ok(()),
            Ok(_) => {}
        }
    }
    Err(format!("its XML is nested over {MAX_DEPTH} deep"))
}

/// Returns the child elements with this name, in any namespace.
pub(super) fn children<'a>(parent: Node<'a, 'a>, name: &'static str) -> impl Iterator<Item = Node<'a, 'a>> {
    parent.children().filter(move |node| node.tag_name().name() == name)
}

/// Returns the elements with this name at any depth, `root` included.
pub(super) fn descendants<'a>(root: Node<'a, 'a>, name: &'static str) -> impl Iterator<Item = Node<'a, 'a>> {
    root.descendants().filter(move |node| node.tag_name().name() == name)
}

/// Returns the first element at a `path` such as `Image/Pixels`.
pub(super) fn child<'a>(parent: Node<'a, 'a>, path: &'static str) -> Option<Node<'a, 'a>> {
    path.split('/').try_fold(parent, |node, name| children(node, name).next())
}

/// Returns the elements at `path`, within the first element of each name before the last.
pub(super) fn all_at<'a>(root: Node<'a, 'a>, path: &'static str) -> impl Iterator<Item = Node<'a, 'a>> {
    let (parent, name) =
        path.rsplit_once('/').map_or((Some(root), path), |(up, name)| (child(root, up), name));
    parent.into_iter().flat_map(move |parent| children(parent, name))
}

/// Returns the text of the element at `path`, unless it is blank.
pub(super) fn text<'a>(parent: Node<'a, 'a>, path: &'static str) -> Option<&'a str> {
    child(parent, path)?.text().map(str::trim).filter(|text| !text.is_empty())
}

/// Returns the number in an attribute.
pub(super) fn number<N: FromStr>(node: Node, attribute: &str) -> Option<N> {
    parse_number(node.attribute(attribute)?)
}

/// Returns the number in the element at `path`.
pub(super) fn text_number<'a, N: FromStr>(parent: Node<'a, 'a>, path: &'static str) -> Option<N> {
    parse_number(text(parent, path)?)
}

/// Parses a number, which some programs write with their locale's decimal comma.
pub(super) fn parse_number<N: FromStr>(text: &str) -> Option<N> {
    text.trim().replace(',', ".").parse().ok()
}

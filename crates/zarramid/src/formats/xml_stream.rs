//! Streams XML element by element, since the index of a large plate has hundreds of megabytes.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{BufRead, BufReader};
use std::ops::ControlFlow;
use std::str::FromStr;
use std::time::UNIX_EPOCH;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use crate::base::{Error, Result, interrupt};
use crate::storage::{Location, ReadHint};

/// A complete element. Names have no namespace prefix.
pub(super) struct Element<'a> {
    file: &'a Location,
    pub name: &'a str,
    attributes: Vec<(&'a str, Cow<'a, str>)>,
    /// The trimmed text after the last child.
    pub text: &'a str,
}

impl Element<'_> {
    /// Returns an attribute's text, unless it is missing or blank.
    pub fn text_of(&self, key: &str) -> Option<&str> {
        let (_, value) = self.attributes.iter().find(|(name, _)| *name == key)?;
        Some(value.trim()).filter(|value| !value.is_empty())
    }

    /// Parses an optional attribute, and checks it with `is_valid`. `what` describes a valid value in errors.
    pub fn optional<T: FromStr>(
        &self,
        key: &str,
        what: &str,
        is_valid: impl Fn(&T) -> bool,
    ) -> Result<Option<T>> {
        let parse = |text: &str| {
            let invalid = || self.invalid(format_args!("has the {key} {text:?}, which is not {what}"));
            text.parse().ok().filter(&is_valid).ok_or_else(invalid)
        };
        self.text_of(key).map(parse).transpose()
    }

    /// Parses an attribute with `find`, and fails if it is missing.
    pub fn required<T>(&self, key: &str, find: impl FnOnce(&Self, &str) -> Result<Option<T>>) -> Result<T> {
        find(self, key)?.ok_or_else(|| self.invalid(format_args!("has no {key}")))
    }

    /// Parses an optional index that counts from 1.
    pub fn index(&self, key: &str) -> Result<Option<u16>> {
        self.optional(key, "a whole number from 1 to 65535", |&index| index > 0)
    }

    pub fn invalid(&self, problem: impl Display) -> Error {
        let which = if self.text.is_empty() { String::new() } else { format!(" for {:?}", self.text) };
        Error::format(self.file, format_args!("the {}{which} {problem}. Correct it", self.name))
    }
}

/// Calls `visit` for each element of `file`, at its end tag. The outermost element must be named `root`.
pub(super) fn each_element(
    file: &Location,
    root: &str,
    mut visit: impl FnMut(&Element) -> Result<()>,
) -> Result<()> {
    elements_until(file, root, |element| visit(element).map(ControlFlow::Continue))
}

/// Like [`each_element`], but stops reading when `visit` breaks.
pub(super) fn elements_until(
    file: &Location,
    root: &str,
    mut visit: impl FnMut(&Element) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let failed = |cause| Error::io(file, "read it", cause);
    let mut bytes = BufReader::new(
        file.open_for(ReadHint::Scattered)?.ok_or_else(|| Error::not_found(file))?.into_stream(),
    );
    let encoding = declared_encoding(bytes.fill_buf().map_err(failed)?).unwrap_or(UTF_8);
    let decoded = DecodeReaderBytesBuilder::new().encoding(Some(encoding)).bom_override(true).build(bytes);
    let mut reader = Reader::from_reader(BufReader::new(decoded));
    reader.config_mut().expand_empty_elements = true;

    let malformed =
        |cause: &dyn Display| Error::damaged(file, format_args!("it is not well-formed XML ({cause})"));
    let (mut buffer, mut open, mut text) = (Vec::new(), Vec::<BytesStart>::new(), String::new());
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer).map_err(|cause| malformed(&cause))? {
            Event::Start(start) if open.is_empty() && start.local_name().as_ref() != root => {
                return Err(Error::format(
                    file,
                    format_args!("it doesn't begin with a {root}. Check the file"),
                ));
            }
            Event::Start(start) => {
                open.push(start.into_owned());
                text.clear();
            }
            Event::Text(more) => text.push_str(&more.xml10_content()),
            Event::CData(more) => text.push_str(&more.xml10_content()),
            Event::GeneralRef(name) => {
                let reference = format!("&{};", name.xml10_content());
                text.push_str(&quick_xml::escape::unescape(&reference).map_err(|cause| malformed(&cause))?);
            }
            Event::End(_) => {
                let start = open.pop().ok_or_else(|| malformed(&"an element ends that never began"))?;
                let attributes = attributes(&start).map_err(|cause| malformed(&cause))?;
                let flow = visit(&Element {
                    file,
                    name: start.local_name().into_inner(),
                    attributes,
                    text: text.trim(),
                })?;
                text.clear();
                if open.is_empty() || flow.is_break() {
                    return Ok(());
                }
                (open.len() <= 2).then(interrupt::check).transpose()?;
            }
            Event::Eof => return Err(Error::damaged(file, "it ends too early")),
            _ => {}
        }
    }
}

/// Parses a time stamp as local time. Only differences are used, so the time zone doesn't matter.
pub(super) fn seconds(stamp: &str) -> Option<f64> {
    let zone = stamp.get(19..)?.find(['+', '-', 'Z']).map_or(stamp.len(), |at| 19 + at);
    Some(humantime::parse_rfc3339_weak(&stamp[..zone]).ok()?.duration_since(UNIX_EPOCH).ok()?.as_secs_f64())
}

fn attributes<'a>(start: &'a BytesStart) -> quick_xml::Result<Vec<(&'a str, Cow<'a, str>)>> {
    let mut all = start.attributes();
    let pair = |attribute: Result<quick_xml::events::attributes::Attribute<'a>, _>| {
        let attribute = attribute?;
        Ok((attribute.key.local_name().into_inner(), attribute.normalized_value(XmlVersion::Implicit1_0)?))
    };
    all.with_checks(false).map(pair).collect()
}

/// Returns the encoding named by an ASCII declaration. Such a file is never UTF-16, whatever it claims.
fn declared_encoding(start: &[u8]) -> Option<&'static Encoding> {
    let Ok(Event::Decl(declaration)) =
        Reader::from_reader(start.split_inclusive(|&byte| byte == b'>').next()?).read_event()
    else {
        return None;
    };
    Some(Encoding::for_label(declaration.encoding()?.ok()?.as_bytes())?.output_encoding())
}

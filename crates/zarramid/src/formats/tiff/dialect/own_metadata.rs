//! The metadata of a TIFF, in the form in which it is stored with a converted image.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value, json};

use super::context::DialectInput;
use crate::base::{Result, if_usable};
use crate::formats::binary::{decode_text, unsigned};
use crate::formats::source::MetadataFile;
use crate::formats::tiff::structure::{Directory, TagEntry, TiffFile, tag};
use crate::zarr::parse_json;

/// The tags that only say where pixels are, and the description, which has a file of its own.
const LEFT_OUT: [u16; 8] = [
    tag::IMAGE_DESCRIPTION,
    tag::STRIP_OFFSETS,
    tag::STRIP_BYTE_COUNTS,
    tag::TILE_OFFSETS,
    tag::TILE_BYTE_COUNTS,
    tag::JPEG_TABLES,
    tag::NDPI_RESTARTS,
    tag::NDPI_RESTARTS_HIGH,
];

/// The most bytes of tags that are kept.
const MAX_TAG_BYTES: u64 = 64 << 20;

/// Micro-Manager's summary follows this number, which is at one of these offsets.
const SUMMARY_MAGIC: u64 = 2_355_492;
const SUMMARY_OFFSETS: [u64; 3] = [16, 20, 32];

/// Returns the description and the tags of the first page, unless they only describe its pixels.
pub(super) fn of_first_page(context: &DialectInput) -> Vec<MetadataFile> {
    let description = context.description.trim();
    let json =
        description.starts_with('{').then(|| parse_json::<Map<_, _>>(description.as_bytes()).ok()).flatten();
    let is_only_shape = json
        .as_ref()
        .is_some_and(|it| it.keys().all(|key| ["shape", "axes", "name", "truncated"].contains(&&**key)));
    let has_description = !description.is_empty() && !is_only_shape && !description.starts_with("shape=(");
    if !has_description
        && context.first.fields.iter().all(|field| field.tag < tag::FIRST_PRIVATE && field.tag != tag::XMP)
    {
        return Vec::new();
    }
    let (file, directory) = (context.file.clone(), context.pages[0].directory);
    let mut all = vec![MetadataFile::json("tags.json", move || tags(&file, directory))];
    let extension = if json.is_some() {
        "json"
    } else if description.starts_with('<') {
        "xml"
    } else {
        "txt"
    };
    all.extend(
        has_description.then(|| MetadataFile::text(format!("description.{extension}"), description.into())),
    );
    all
}

/// Returns the descriptions of all pages, for dialects in which each has its own.
pub(super) fn of_each_page(context: &DialectInput) -> MetadataFile {
    let (file, pages) =
        (context.file.clone(), Vec::from_iter(context.pages.iter().map(|page| page.directory)));
    MetadataFile::json("pages.json", move || {
        let limit = MAX_TAG_BYTES.max(file.input.len) / pages.len() as u64 + (1 << 16);
        pages
            .iter()
            .map(|&page| Directory::read(&file, page)?.start_of_text(tag::IMAGE_DESCRIPTION, limit))
            .collect::<Result<Vec<_>>>()
    })
}

/// Returns the tags by number. One that can't be read is null.
fn tags(file: &Arc<TiffFile>, directory: u64) -> Result<Map<String, Value>> {
    let (mut all, mut room) = (Map::new(), MAX_TAG_BYTES);
    for field in
        Directory::read(file, directory)?.fields.iter().filter(|field| !LEFT_OUT.contains(&field.tag))
    {
        let fits = room.checked_sub(field.len()).map(|rest| room = rest).is_some();
        let value = fits.then(|| if_usable(value_of(file, field))).transpose()?;
        all.insert(field.tag.to_string(), value.flatten().unwrap_or_default());
    }
    all.extend(if_usable(summary(file))?.flatten().map(|summary| ("micro-manager".into(), summary)));
    Ok(all)
}

fn value_of(file: &TiffFile, field: &TagEntry) -> Result<Value> {
    if let Some(numbers) = field.numbers(file)? {
        let number =
            |it: f64| if it.fract() == 0.0 && it.abs() < 1e15 { json!(it as i64) } else { json!(it) };
        return Ok(numbers.into_iter().map(number).collect());
    }
    let bytes = field.bytes(file)?;
    let text = &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
    let is_text = text.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace());
    Ok(if is_text { decode_text(text).into() } else { json!({ "base64": STANDARD.encode(&bytes) }) })
}

fn summary(file: &TiffFile) -> Result<Option<Value>> {
    for offset in SUMMARY_OFFSETS {
        let header = file.input.read_metadata(offset, 8, "its header")?;
        if unsigned(&header[..4], file.order) == SUMMARY_MAGIC {
            let text =
                file.input.read_metadata(offset + 8, unsigned(&header[4..], file.order), "its summary")?;
            return Ok(Some(parse_json(&text).unwrap_or_else(|_| decode_text(&text).into())));
        }
    }
    Ok(None)
}

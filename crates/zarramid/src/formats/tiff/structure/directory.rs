//! An image file directory: the tagged fields of one page. Values are read only when asked for.

use std::ops::Range;

use encoding_rs::UTF_8;

use super::file::{TiffFile, unsigned};
use crate::base::Result;

/// Far more than any writer uses, yet few enough to keep a chain of corrupt directories quick to scan.
const MAX_TAGS: u64 = 4096;

/// Enough to get nearly any directory in one read.
const READ_AHEAD: u64 = 512;

/// A tag with a list of values.
#[derive(Debug, Clone, Copy)]
pub struct TagEntry {
    tag: u16,
    kind: u16,
    pub count: u64,
    /// The values, if they fit in the size of an offset, or else their offset.
    inline: [u8; 8],
}

impl TagEntry {
    const RATIONAL: u16 = 5;
    const FLOAT: u16 = 11;
    const DOUBLE: u16 = 12;

    fn parse(entry: &[u8], file: &TiffFile) -> Self {
        let number = |range: Range<usize>| unsigned(&entry[range], file.order);
        let mut inline = [0; 8];
        inline[..file.offset_size].copy_from_slice(&entry[4 + file.offset_size..]);
        Self {
            tag: number(0..2) as u16,
            kind: number(2..4) as u16,
            count: number(4..4 + file.offset_size),
            inline,
        }
    }

    fn value_size(&self) -> u64 {
        match self.kind {
            3 | 8 => 2,
            4 | 9 | 11 | 13 => 4,
            5 | 10 | 12 | 16..=18 => 8,
            _ => 1,
        }
    }

    /// Passes the bytes of a range of the values to `parse`.
    fn read<T>(&self, file: &TiffFile, values: Range<u64>, parse: impl FnOnce(&[u8]) -> T) -> Result<T> {
        debug_assert!(values.end <= self.count);
        let [start, end, len] =
            [values.start, values.end, self.count].map(|n| n.saturating_mul(self.value_size()));
        if len <= file.offset_size as u64 {
            return Ok(parse(&self.inline[start as usize..end as usize]));
        }
        let (offset, what) =
            (unsigned(&self.inline[..file.offset_size], file.order), format_args!("tag {}", self.tag));
        file.check_range(offset, len, what)?;
        Ok(parse(&file.read_metadata(offset + start, end - start, what)?))
    }

    pub fn integers(&self, file: &TiffFile, values: Range<u64>) -> Result<Vec<u64>> {
        if !matches!(self.kind, 1 | 3 | 4 | 6..=9 | 13 | 16..=18) {
            return Err(file.damaged(format_args!("tag {} does not hold integers", self.tag)));
        }
        let size = self.value_size() as usize;
        self.read(file, values, |bytes| bytes.chunks_exact(size).map(|n| unsigned(n, file.order)).collect())
    }
}

pub struct Directory<'a> {
    pub file: &'a TiffFile,
    fields: Vec<TagEntry>,
    /// The offset of the next directory, or 0 after the last.
    pub(super) next: u64,
}

impl<'a> Directory<'a> {
    pub fn read(file: &'a TiffFile, offset: u64) -> Result<Self> {
        const WHAT: &str = "a page's directory";
        let (count_size, entry_size) = if file.offset_size == 4 { (2, 12) } else { (8, 20) };
        let ahead = file.input.len.saturating_sub(offset).clamp(count_size as u64, READ_AHEAD);
        let mut bytes = file.read_metadata(offset, ahead, WHAT)?;
        let count = unsigned(&bytes[..count_size], file.order);
        if count > MAX_TAGS {
            return Err(file.damaged(format_args!("the directory at byte {offset} claims {count} tags")));
        }
        let entries = count_size..count_size + count as usize * entry_size;
        let next = entries.end..entries.end + file.offset_size;
        if next.end > bytes.len() {
            bytes = file.read_metadata(offset, next.end as u64, WHAT)?;
        }
        let fields =
            bytes[entries].chunks_exact(entry_size).map(|entry| TagEntry::parse(entry, file)).collect();
        Ok(Self { file, fields, next: unsigned(&bytes[next], file.order) })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    /// Returns the first non-empty field with this tag.
    pub fn field(&self, tag: u16) -> Option<TagEntry> {
        self.fields.iter().find(|field| field.tag == tag && field.count > 0).copied()
    }

    /// Reads up to `limit` values of a tag, or none if it is absent.
    pub fn integers(&self, tag: u16, limit: usize) -> Result<Vec<u64>> {
        self.field(tag)
            .map_or(Ok(Vec::new()), |field| field.integers(self.file, 0..field.count.min(limit as u64)))
    }

    pub fn integer(&self, tag: u16) -> Result<Option<u64>> {
        Ok(self.integers(tag, 1)?.pop())
    }

    /// Reads a numerator and a denominator, if the tag holds a fraction or a float.
    pub fn fraction(&self, tag: u16) -> Result<Option<(f64, f64)>> {
        let Some(field) = self.field(tag) else { return Ok(None) };
        let number = |bytes: &[u8]| unsigned(bytes, self.file.order);
        field.read(self.file, 0..1, |bytes| match field.kind {
            TagEntry::RATIONAL => Some((number(&bytes[..4]) as f64, number(&bytes[4..]) as f64)),
            TagEntry::FLOAT => Some((f32::from_bits(number(bytes) as u32).into(), 1.0)),
            TagEntry::DOUBLE => Some((f64::from_bits(number(bytes)), 1.0)),
            _ => None,
        })
    }

    /// Reads all bytes of a tag, or none if it is absent.
    pub fn bytes(&self, tag: u16) -> Result<Vec<u8>> {
        self.field(tag).map_or(Ok(Vec::new()), |field| field.read(self.file, 0..field.count, <[u8]>::to_vec))
    }

    /// Reads the text of a tag, which is empty if the tag is absent.
    pub fn text(&self, tag: u16) -> Result<String> {
        self.bytes(tag).map(tag_text)
    }

    /// Like [`text`](Self::text), but reads the second field with this tag, if there is one.
    pub fn second_text(&self, tag: u16) -> Result<Option<String>> {
        let field = self.fields.iter().filter(|field| field.tag == tag && field.count > 0).nth(1);
        field.map(|field| field.read(self.file, 0..field.count, <[u8]>::to_vec).map(tag_text)).transpose()
    }

    /// Like [`text`](Self::text), but reads at most `limit` bytes.
    pub fn start_of_text(&self, tag: u16, limit: u64) -> Result<String> {
        let start = |field: TagEntry| field.read(self.file, 0..field.count.min(limit), <[u8]>::to_vec);
        self.field(tag).map_or(Ok(Vec::new()), start).map(tag_text)
    }
}

/// The most pages in a file, and the most planes in an image.
pub(crate) const MAX_PLANES: usize = 1 << 24;

/// Decodes Unicode, and falls back to Latin-1, in which ImageJ writes `µ`.
pub fn decode_text(bytes: &[u8]) -> String {
    match UTF_8.decode(bytes) {
        (text, _, false) => text.into(),
        _ => encoding_rs::mem::decode_latin1(bytes).into(),
    }
}

/// Decodes the text of a tag, which ends at the first NUL.
fn tag_text(bytes: Vec<u8>) -> String {
    decode_text(bytes.split(|&byte| byte == 0).next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_may_be_utf8_or_latin1() {
        for bytes in [&b"\xC2\xB5m\0junk"[..], b"\xB5m", b"\xEF\xBB\xBF\xC2\xB5m"] {
            assert_eq!(tag_text(bytes.to_vec()), "µm");
        }
    }
}

//! An image file directory: the tagged fields of one page. Values are read only when asked for.

use std::ops::Range;

use super::file::{TiffFile, TiffVariant};
use super::tag;
use crate::base::Result;
use crate::formats::binary::{as_decimal, terminated_text, unsigned};

/// Far more than any writer uses, yet few enough to keep a chain of corrupt directories quick to scan.
const MAX_TAGS: u64 = 4096;

/// Enough to get nearly any directory in one read.
const READ_AHEAD: u64 = 512;

/// A tag with a list of values.
#[derive(Debug, Clone, Copy)]
pub struct TagEntry {
    pub tag: u16,
    kind: u16,
    pub count: u64,
    /// The values, if they fit in the size of an offset, or else their offset.
    inline: [u8; 8],
    /// The size of an offset.
    inline_len: usize,
}

impl TagEntry {
    const LONG: u16 = 4;
    const RATIONAL: u16 = 5;
    const SIGNED_RATIONAL: u16 = 10;
    const FLOAT: u16 = 11;
    const DOUBLE: u16 = 12;
    const LONG8: u16 = 16;

    fn parse(entry: &[u8], file: &TiffFile) -> Self {
        let number = |range: Range<usize>| unsigned(&entry[range], file.order);
        let mut inline = [0; 8];
        inline[..file.offset_size].copy_from_slice(&entry[4 + file.offset_size..]);
        Self {
            tag: number(0..2) as u16,
            kind: number(2..4) as u16,
            count: number(4..4 + file.offset_size),
            inline,
            inline_len: file.offset_size,
        }
    }

    /// Adds the upper half of an offset, or of a single value that may be one.
    fn widen(&mut self, upper: &[u8]) {
        let is_single = (self.kind, self.count) == (Self::LONG, 1);
        if is_single || self.count.saturating_mul(self.value_size()) > 4 {
            self.inline[4..].copy_from_slice(upper);
            (self.kind, self.inline_len) = if is_single { (Self::LONG8, 8) } else { (self.kind, 0) };
        }
    }

    /// Returns the offset that the entry holds, whatever its count. Some makers' tags always hold one.
    pub fn offset(&self, file: &TiffFile) -> u64 {
        unsigned(&self.inline[..if self.inline_len == 4 { 4 } else { 8 }], file.order)
    }

    /// Returns the size of all values.
    pub fn len(&self) -> u64 {
        self.count.saturating_mul(self.value_size())
    }

    /// Reads the values as they are stored.
    pub fn bytes(&self, file: &TiffFile) -> Result<Vec<u8>> {
        self.read(file, 0..self.count, <[u8]>::to_vec)
    }

    /// Reads the values if they are numbers. Bytes count as text.
    pub fn numbers(&self, file: &TiffFile) -> Result<Option<Vec<f64>>> {
        let size = self.value_size() as usize;
        let signed = |bytes: &[u8]| {
            let unused = 64 - 8 * bytes.len();
            ((unsigned(bytes, file.order) << unused) as i64 >> unused) as f64
        };
        let number = |bytes: &[u8]| match self.kind {
            Self::RATIONAL => {
                unsigned(&bytes[..4], file.order) as f64 / unsigned(&bytes[4..], file.order) as f64
            }
            Self::SIGNED_RATIONAL => signed(&bytes[..4]) / signed(&bytes[4..]),
            Self::FLOAT => as_decimal(f32::from_bits(unsigned(bytes, file.order) as u32)),
            Self::DOUBLE => f64::from_bits(unsigned(bytes, file.order)),
            8 | 9 | 17 => signed(bytes),
            _ => unsigned(bytes, file.order) as f64,
        };
        (size > 1)
            .then(|| self.read(file, 0..self.count, |bytes| bytes.chunks_exact(size).map(number).collect()))
            .transpose()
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
        if len <= self.inline_len as u64 {
            return Ok(parse(&self.inline[start as usize..end as usize]));
        }
        let (offset, what) = (self.offset(file), format_args!("tag {}", self.tag));
        file.input.check_range(offset, len, what)?;
        Ok(parse(&file.input.read_metadata(offset + start, end - start, what)?))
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
    pub fields: Vec<TagEntry>,
    /// The offset of the next directory, or 0 after the last.
    pub(super) next: u64,
}

impl<'a> Directory<'a> {
    pub fn read(file: &'a TiffFile, offset: u64) -> Result<Self> {
        Self::read_as(file, offset, file.variant())
    }

    pub(super) fn read_as(file: &'a TiffFile, offset: u64, variant: TiffVariant) -> Result<Self> {
        const WHAT: &str = "a page's directory";
        let (count_size, entry_size) = if file.offset_size == 4 { (2, 12) } else { (8, 20) };
        let ahead = file.input.len.saturating_sub(offset).clamp(count_size as u64, READ_AHEAD);
        let mut bytes = file.input.read_metadata(offset, ahead, WHAT)?;
        let count = unsigned(&bytes[..count_size], file.order);
        if count > MAX_TAGS {
            return Err(file.damaged(format_args!("the directory at byte {offset} claims {count} tags")));
        }
        let entries = count_size..count_size + count as usize * entry_size;
        let is_wide = variant == TiffVariant::WideNdpi;
        let next = entries.end..entries.end + if is_wide { 8 } else { file.offset_size };
        let upper_halves = next.end..next.end + if is_wide { 4 * count as usize } else { 0 };
        if upper_halves.end > bytes.len() {
            bytes = file.input.read_metadata(offset, upper_halves.end as u64, WHAT)?;
        }
        let mut fields =
            Vec::from_iter(bytes[entries].chunks_exact(entry_size).map(|entry| TagEntry::parse(entry, file)));
        fields
            .iter_mut()
            .zip(bytes[upper_halves].chunks_exact(4))
            .for_each(|(field, upper)| field.widen(upper));
        if variant == TiffVariant::Lsm {
            // With two channels, LSM gives the offset of their bit depths, although those would fit in its place.
            let is_offset = |it: &&mut TagEntry| {
                (it.tag, it.count) == (tag::BITS_PER_SAMPLE, 2)
                    && !matches!(it.inline[..4], [8 | 16 | 32, 0, 8 | 16 | 32, 0])
            };
            fields.iter_mut().filter(is_offset).for_each(|field| field.inline_len = 0);
        }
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

    /// Reads the first value of a tag that holds numbers of any kind.
    pub fn number(&self, tag: u16) -> Result<Option<f64>> {
        let numbers = self.field(tag).map(|field| field.numbers(self.file)).transpose()?;
        Ok(numbers.flatten().and_then(|numbers| numbers.first().copied()))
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
        self.field(tag).map_or(Ok(Vec::new()), |field| field.bytes(self.file))
    }

    /// Reads the text of a tag, which is empty if the tag is absent.
    pub fn text(&self, tag: u16) -> Result<String> {
        self.bytes(tag).map(tag_text)
    }

    /// Like [`text`](Self::text), but reads the second field with this tag, if there is one.
    pub fn second_text(&self, tag: u16) -> Result<Option<String>> {
        let field = self.fields.iter().filter(|field| field.tag == tag && field.count > 0).nth(1);
        field.map(|field| field.bytes(self.file).map(tag_text)).transpose()
    }

    /// Like [`text`](Self::text), but reads at most `limit` bytes.
    pub fn start_of_text(&self, tag: u16, limit: u64) -> Result<String> {
        let start = |field: TagEntry| field.read(self.file, 0..field.count.min(limit), <[u8]>::to_vec);
        self.field(tag).map_or(Ok(Vec::new()), start).map(tag_text)
    }
}

/// Decodes the text of a tag, which ends at the first NUL.
fn tag_text(bytes: Vec<u8>) -> String {
    terminated_text(&bytes)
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

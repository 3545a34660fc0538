//! Where a page's segments lie in the file.

use super::directory::{Directory, TagEntry};
use super::file::TiffFile;
use super::layout::{Compression, Layout};
use super::tag;
use crate::base::{Result, volume};

/// How many entries of a table are in memory at once. A slide's page can have millions.
const WINDOW: u64 = 256;

/// The byte range of a strip or tile, which lies within the file.
#[derive(Debug, Clone, Copy)]
pub struct Segment {
    pub offset: u64,
    pub len: u64,
}

/// A window on a page's tables of offsets and byte counts.
pub struct SegmentTable {
    offsets: TagEntry,
    lengths: Lengths,
    count: u64,
    /// The bytes needed of the last segment. Some writers list a partial last strip at full length.
    last_len: u64,
    window_start: u64,
    window: Vec<Segment>,
}

enum Lengths {
    Listed(TagEntry),
    /// Simple writers leave out the length of a page that is one uncompressed segment, or give 0.
    Implied(u64),
}

impl SegmentTable {
    pub fn new(directory: &Directory, layout: &Layout) -> Result<Self> {
        let (file, count) = (directory.file, volume(&layout.segment_counts()) as u64);
        let [offsets, lengths] = fields(directory);
        let complete = |field: Option<TagEntry>| match field {
            Some(field) if field.count >= count => Ok(field),
            _ => Err(file.damaged(format_args!(
                "a page needs {count} strips or tiles, but lists {}",
                field.map_or(0, |field| field.count)
            ))),
        };
        let implied = count == 1
            && layout.compression == Compression::None
            && lengths.map_or(Ok(true), |field| field.integers(file, 0..1).map(|first| first == [0]))?;
        let lengths = match implied {
            true => Lengths::Implied((layout.segment[0] * layout.stored_row_bytes()) as u64),
            false => Lengths::Listed(complete(lengths)?),
        };
        let last_len = if layout.compression == Compression::None && !layout.page.tiled {
            let last_rows = (layout.page.frame.height - 1) % layout.segment[0] + 1;
            (last_rows * layout.stored_row_bytes()) as u64
        } else {
            u64::MAX
        };
        Ok(Self {
            offsets: complete(offsets)?,
            lengths,
            count,
            last_len,
            window_start: 0,
            window: Vec::new(),
        })
    }

    /// Returns a segment by its number, or `None` if the writer left it out as blank.
    pub fn get(&mut self, file: &TiffFile, number: usize) -> Result<Option<Segment>> {
        let number = number as u64;
        if !(self.window_start..self.window_start + self.window.len() as u64).contains(&number) {
            let entries = number..self.count.min(number.saturating_add(WINDOW));
            let lengths = match self.lengths {
                Lengths::Listed(field) => field.integers(file, entries.clone())?,
                Lengths::Implied(len) => vec![len],
            };
            let segments = self.offsets.integers(file, entries)?.into_iter().zip(lengths);
            self.window = segments.map(|(offset, len)| Segment { offset, len }).collect();
            self.window_start = number;
        }
        let Segment { offset, len } = self.window[(number - self.window_start) as usize];
        let len = if number + 1 == self.count { len.min(self.last_len) } else { len };
        Segment { offset, len }.checked(file)
    }

    /// Returns the byte range of the page's pixels, if they are raw and contiguous.
    pub fn single_run(mut self, file: &TiffFile, layout: &Layout) -> Result<Option<Segment>> {
        if !layout.is_raw() || layout.page.tiled {
            return Ok(None);
        }
        let Some(mut run) = self.get(file, 0)? else { return Ok(None) };
        for number in 1..self.count as usize {
            match self.get(file, number)? {
                Some(next) if next.offset == run.offset + run.len => run.len += next.len,
                _ => return Ok(None),
            }
        }
        let len = volume(&layout.segments().shape).saturating_mul(layout.dtype.size()) as u64;
        Ok((run.len >= len).then_some(Segment { len, ..run }))
    }

    /// Checks that a page's last segment is within the file, since truncation hits it first.
    pub(super) fn check_last(directory: &Directory, offset: u64) -> Result<()> {
        if let [Some(offsets), Some(lengths)] = fields(directory) {
            let count = offsets.count.min(lengths.count);
            let last = |field: TagEntry| field.integers(directory.file, count - 1..count).map(|last| last[0]);
            // The listed length may be too long, so retry with only the bytes that are needed.
            let check_needed = || {
                let mut table = Self::new(directory, &Layout::parse(directory, offset).ok()?).ok()?;
                table.get(directory.file, usize::try_from(table.count).ok()? - 1).ok()
            };
            let listed = Segment { offset: last(offsets)?, len: last(lengths)? };
            listed.checked(directory.file).or_else(|error| check_needed().ok_or(error))?;
        }
        Ok(())
    }
}

impl Segment {
    fn checked(self, file: &TiffFile) -> Result<Option<Self>> {
        if self.offset == 0 || self.len == 0 {
            return Ok(None);
        }
        file.check_range(self.offset, self.len, "a strip or tile")?;
        Ok(Some(self))
    }
}

/// Returns the fields of the offsets and byte counts. Some writers list tiles under the tags for strips.
fn fields(directory: &Directory) -> [Option<TagEntry>; 2] {
    [(tag::TILE_OFFSETS, tag::STRIP_OFFSETS), (tag::TILE_BYTE_COUNTS, tag::STRIP_BYTE_COUNTS)]
        .map(|(tiles, strips)| directory.field(tiles).or_else(|| directory.field(strips)))
}

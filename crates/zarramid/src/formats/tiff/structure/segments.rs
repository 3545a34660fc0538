//! Where a page's segments lie in the file.

use super::directory::{Directory, TagEntry};
use super::file::{TiffFile, TiffVariant};
use super::layout::{Compression, Layout};
use super::tag;
use crate::base::{Error, Result, volume};
use std::ops::Range;

/// How many entries of a table are in memory at once. A slide's page can have millions.
const WINDOW: u64 = 256;

/// The byte range of a strip or tile, which lies within the file.
#[derive(Debug, Clone, Copy)]
pub struct Segment {
    pub offset: u64,
    pub len: u64,
}

/// Which segments without bytes were left out on purpose, and read as 0. Any other is damage.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Blanks {
    /// Tiles without an offset too, as writers of sparse files list them.
    #[default]
    OmittedTiles,
    /// All tiles, as slide scanners list the glass that they skipped.
    Tiles,
    All,
}

/// A window on a page's tables of offsets and byte counts.
pub struct SegmentTable {
    offsets: TagEntry,
    lengths: Lengths,
    count: u64,
    /// The bytes needed of the last segment. Some writers list a partial last strip at full length.
    last_len: u64,
    /// Whether a segment without bytes is blank if it has no offset, and if it has one.
    is_blank: [bool; 2],
    /// The true offset of the first segment, if the listed ones wrap around at 4 GiB.
    first_offset: Option<u64>,
    window_start: u64,
    window: Vec<Segment>,
}

enum Lengths {
    Listed(TagEntry),
    /// Simple writers leave out the length of a page that is one uncompressed segment, or give 0.
    Implied(u64),
    /// LSM lists decoded lengths. Compressed strips end by themselves, and are at most twice as long.
    Decoded(TagEntry),
    /// Each restart interval of the JPEG in this strip ends where the next begins. Their offsets count from
    /// the strip, and may have their upper halves in a second tag.
    UntilNext(Segment, Option<TagEntry>),
}

impl SegmentTable {
    pub fn new(directory: &Directory, layout: &Layout, blanks: Blanks) -> Result<Self> {
        let (file, count) = (directory.file, volume(&layout.segment_counts()) as u64);
        let [mut offsets, lengths] = fields(directory);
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
            false if layout.restart_tiles.is_some() => {
                let [offset, len] =
                    [tag::STRIP_OFFSETS, tag::STRIP_BYTE_COUNTS].map(|tag| directory.integer(tag));
                let strip = Segment { offset: offset?.unwrap_or(0), len: len?.unwrap_or(0) };
                offsets = directory.field(tag::NDPI_RESTARTS);
                Lengths::UntilNext(
                    strip,
                    directory.field(tag::NDPI_RESTARTS_HIGH).map(|it| complete(Some(it))).transpose()?,
                )
            }
            false if file.variant() == TiffVariant::Lsm && layout.compression != Compression::None => {
                Lengths::Decoded(complete(lengths)?)
            }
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
            is_blank: [Blanks::OmittedTiles, Blanks::Tiles].map(|least| {
                blanks == Blanks::All
                    || (blanks as u8 >= least as u8 && layout.page.tiled && layout.restart_tiles.is_none())
            }),
            first_offset: file.first_strips.get().and_then(|all| all.get(&layout.page.directory)).copied(),
            window_start: 0,
            window: Vec::new(),
        })
    }

    /// Returns a segment by its number, or `None` if the writer left it out as blank.
    pub fn get(&mut self, file: &TiffFile, number: usize) -> Result<Option<Segment>> {
        let number = number as u64;
        if !(self.window_start..self.window_start + self.window.len() as u64).contains(&number) {
            self.window = self.read_window(file, number..self.count.min(number.saturating_add(WINDOW)))?;
            self.window_start = number;
        }
        let Segment { offset, len } = self.window[(number - self.window_start) as usize];
        let len = if number + 1 == self.count { len.min(self.last_len) } else { len };
        let segment = Segment { offset, len }.checked(file)?;
        if segment.is_none() && !self.is_blank[usize::from(offset != 0 || len != 0)] {
            let problem = format_args!(
                "strip or tile {number} of a page has no bytes. The file is damaged or incomplete; copy or export \
                 it again, or pass lenient=True (--lenient on the command line) to read such parts as 0"
            );
            return Err(Error::format(file, problem));
        }
        Ok(segment)
    }

    fn read_window(&self, file: &TiffFile, entries: Range<u64>) -> Result<Vec<Segment>> {
        let mut offsets = self.offsets.integers(file, entries.start..self.count.min(entries.end + 1))?;
        if let Some(first) = self.first_offset {
            offsets
                .iter_mut()
                .for_each(|offset| *offset = first + u64::from((*offset as u32).wrapping_sub(first as u32)));
        }
        let lengths = match self.lengths {
            Lengths::Listed(field) => field.integers(file, entries)?,
            Lengths::Implied(len) => vec![len],
            Lengths::Decoded(field) => {
                let longest = |(len, &offset): (u64, _)| {
                    len.saturating_mul(2).min(file.input.len.saturating_sub(offset).max(1))
                };
                field.integers(file, entries)?.into_iter().zip(&offsets).map(longest).collect()
            }
            Lengths::UntilNext(strip, upper) => {
                let upper = upper
                    .map(|field| field.integers(file, entries.start..entries.start + offsets.len() as u64));
                offsets
                    .iter_mut()
                    .zip(upper.transpose()?.unwrap_or_default())
                    .for_each(|(offset, upper)| *offset |= upper << 32);
                offsets.push(strip.len);
                let lengths = offsets.windows(2).map(|pair| pair[1].saturating_sub(pair[0]));
                let lengths = lengths.take((entries.end - entries.start) as usize).collect();
                offsets.iter_mut().for_each(|offset| *offset = offset.saturating_add(strip.offset));
                lengths
            }
        };
        Ok(offsets.into_iter().zip(lengths).map(|(offset, len)| Segment { offset, len }).collect())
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
                let mut table =
                    Self::new(directory, &Layout::parse(directory, offset).ok()?, Blanks::All).ok()?;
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
        file.input.check_range(self.offset, self.len, "a strip or tile")?;
        Ok(Some(self))
    }
}

/// Returns the fields of the offsets and byte counts. Some writers list tiles under the tags for strips.
fn fields(directory: &Directory) -> [Option<TagEntry>; 2] {
    [(tag::TILE_OFFSETS, tag::STRIP_OFFSETS), (tag::TILE_BYTE_COUNTS, tag::STRIP_BYTE_COUNTS)]
        .map(|(tiles, strips)| directory.field(tiles).or_else(|| directory.field(strips)))
}

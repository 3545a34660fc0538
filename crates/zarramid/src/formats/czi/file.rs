//! The container of a CZI: segments, each with a name and a length.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::subblock::{DIMENSION_BYTES, ENTRY_BYTES, Subblock};
use crate::base::{Error, Result, interrupt};
use crate::formats::binary::{number_at, numbers, terminated_text};
use crate::formats::dimensions::MAX_PLANES;
use crate::formats::input_file::InputFile;
use crate::formats::members;
use crate::storage::Location;

pub(super) const SIGNATURE: &[u8] = b"ZISRAWFILE";

/// The size of a segment's name and lengths.
const SEGMENT_BYTES: u64 = 32;
/// The size of the fixed fields of most segments.
const FIELDS_BYTES: u64 = 256;
/// The most dimensions of one subblock. The format defines twelve.
const MAX_DIMENSIONS: usize = 40;
/// The directory is read in batches of this size.
const BATCH_BYTES: u64 = 1 << 20;

/// An open CZI, with the other files of its set.
pub(super) struct CziFile {
    pub main: InputFile,
    header: Vec<u8>,
    parts: HashMap<u32, InputFile>,
}

/// The byte ranges of a subblock's contents. Its XML comes right before its pixels.
#[derive(Clone, Copy)]
pub(super) struct SubblockData {
    pub xml_len: u64,
    pub offset: u64,
    pub len: u64,
}

impl CziFile {
    /// Opens the file, and returns its subblocks too.
    pub fn open(main: InputFile) -> Result<(Self, Vec<Subblock>)> {
        let header = segment(&main, 0, SIGNATURE, 80, "its header")?;
        let mut file = Self { main, header, parts: HashMap::new() };
        let subblocks = file.directory()?;
        let mut last = HashMap::new();
        for subblock in &subblocks {
            let kept = last.entry(subblock.part).or_insert(subblock);
            *kept = if subblock.offset > kept.offset { subblock } else { *kept };
        }
        for (number, subblock) in last {
            if number != file.own_part()
                && let Entry::Vacant(unopened) = file.parts.entry(number)
            {
                unopened.insert(open_part(&file.main.location, number)?);
            }
            // A file that was cut short lacks its last subblock first.
            file.locate(subblock)?;
        }
        Ok((file, subblocks))
    }

    /// Returns this file's number in its set. The main file has 0.
    pub fn own_part(&self) -> u32 {
        number_at(&self.header, 48)
    }

    pub fn part(&self, number: u32) -> &InputFile {
        self.parts.get(&number).unwrap_or(&self.main)
    }

    pub fn locations(&self) -> Vec<Location> {
        let mut parts = Vec::from_iter(&self.parts);
        parts.sort_by_key(|&(number, _)| number);
        std::iter::once(&self.main)
            .chain(parts.into_iter().map(|(_, file)| file))
            .map(|file| file.location.clone())
            .collect()
    }

    fn directory(&self) -> Result<Vec<Subblock>> {
        const WHAT: &str = "its directory";
        let (file, start) = (&self.main, number_at::<u64>(&self.header, 52));
        if start == 0 {
            return Err(file.damaged("it has no directory, as if it is still being recorded"));
        }
        let count = number_at::<u32>(&segment(file, start, b"ZISRAWDIRECTORY", 4, WHAT)?, 0) as usize;
        if count > MAX_PLANES {
            let problem = format_args!("it has over {MAX_PLANES} tiles and planes. Export smaller parts");
            return Err(Error::format(file, problem));
        }
        let (mut subblocks, mut offset) = (Vec::new(), start + SEGMENT_BYTES + 128);
        while subblocks.len() < count {
            interrupt::check()?;
            let longest = (ENTRY_BYTES + MAX_DIMENSIONS * DIMENSION_BYTES) as u64;
            let wanted = BATCH_BYTES.min((count - subblocks.len()) as u64 * longest);
            let batch = file.read_metadata(offset, wanted.min(file.len.saturating_sub(offset)), WHAT)?;
            let mut rest = &batch[..];
            while subblocks.len() < count
                && let Some(entry) = rest.split_off(..Subblock::entry_len(rest))
            {
                subblocks.push(Subblock::parse(file, entry)?);
            }
            if rest.len() == batch.len() {
                return Err(
                    file.damaged(format_args!("{WHAT} ends after {} of {count} entries", subblocks.len()))
                );
            }
            offset += (batch.len() - rest.len()) as u64;
        }
        Ok(subblocks)
    }

    /// Reads the XML metadata, which is empty if there is none.
    pub fn xml(&self) -> Result<String> {
        const WHAT: &str = "its metadata";
        let start = number_at::<u64>(&self.header, 60);
        if start == 0 {
            return Ok(String::new());
        }
        let len = number_at::<u32>(&segment(&self.main, start, b"ZISRAWMETADATA", 4, WHAT)?, 0);
        Ok(terminated_text(&self.main.read_metadata(
            start + SEGMENT_BYTES + FIELDS_BYTES,
            len.into(),
            WHAT,
        )?))
    }

    /// Reads the time of each time point in seconds, or none if they weren't recorded.
    pub fn time_stamps(&self) -> Result<Vec<f64>> {
        const WHAT: &str = "its list of attachments";
        const ATTACHMENT_BYTES: usize = 128;
        let (file, start) = (&self.main, number_at::<u64>(&self.header, 72));
        if start == 0 {
            return Ok(Vec::new());
        }
        let count = u64::from(number_at::<u32>(&segment(file, start, b"ZISRAWATTDIR", 4, WHAT)?, 0));
        let list =
            file.read_metadata(start + SEGMENT_BYTES + FIELDS_BYTES, count * ATTACHMENT_BYTES as u64, WHAT)?;
        let is_wanted = |entry: &&[u8]| {
            entry[40..].starts_with(b"CZTIMS") && !self.parts.contains_key(&number_at(entry, 20))
        };
        let Some(entry) = list.chunks_exact(ATTACHMENT_BYTES).find(is_wanted) else { return Ok(Vec::new()) };
        let start = number_at::<u64>(entry, 12);
        let len = number_at::<u32>(&segment(file, start, b"ZISRAWATTACH", 4, "its time stamps")?, 0);
        let stamps =
            file.read_metadata(start + SEGMENT_BYTES + FIELDS_BYTES, len.into(), "its time stamps")?;
        let mut seconds = numbers(stamps.get(8..).unwrap_or_default());
        seconds.truncate(number_at::<u32>(&stamps, 4) as usize);
        Ok(seconds)
    }

    /// Finds the contents of a subblock, and checks that they are what the directory says.
    pub fn locate(&self, subblock: &Subblock) -> Result<SubblockData> {
        const WHAT: &str = "a tile";
        let file = self.part(subblock.part);
        let fields = segment(file, subblock.offset, b"ZISRAWSUBBLOCK", 16 + ENTRY_BYTES as u64, WHAT)?;
        let entry = &fields[16..];
        if !entry.starts_with(b"DV") || number_at::<u32>(entry, 18) != subblock.compression {
            return Err(file.damaged(format_args!(
                "the tile at byte {} isn't what its directory says",
                subblock.offset
            )));
        }
        let (xml_len, len) = (number_at::<u32>(&fields, 0).into(), number_at(&fields, 8));
        let offset = subblock.offset
            + SEGMENT_BYTES
            + FIELDS_BYTES.max(16 + Subblock::entry_len(entry) as u64)
            + xml_len;
        file.check_range(offset, len, WHAT)?;
        Ok(SubblockData { xml_len, offset, len })
    }

    /// Reads the XML of one subblock, which has its stage position.
    pub fn subblock_xml(&self, subblock: &Subblock) -> Result<String> {
        let SubblockData { xml_len, offset, .. } = self.locate(subblock)?;
        Ok(terminated_text(&self.part(subblock.part).read_metadata(
            offset - xml_len,
            xml_len,
            "a tile's metadata",
        )?))
    }
}

/// Reads the first `len` bytes of the segment at `offset`, which must have this `name`.
fn segment(file: &InputFile, offset: u64, name: &[u8], len: u64, what: &str) -> Result<Vec<u8>> {
    let mut bytes = file.read_metadata(offset, SEGMENT_BYTES + len, what)?;
    if !bytes.starts_with(name) {
        return Err(file.damaged(format_args!("{what} should be at byte {offset}, but isn't")));
    }
    Ok(bytes.split_off(SEGMENT_BYTES as usize))
}

/// Opens another file of a set. ZEN names them `scan(1).czi` or `scan (1).czi`.
fn open_part(main: &Location, number: u32) -> Result<InputFile> {
    let name = main.name();
    let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, "czi"));
    let spaced = members::path_of(main, &format!("{stem} ({number}).{extension}"))?;
    match spaced.is_file()? {
        true => InputFile::open(&spaced),
        false => InputFile::open(&members::existing(main, &format!("{stem}({number}).{extension}"))?),
    }
}

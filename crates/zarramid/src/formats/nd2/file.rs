//! The container of an ND2: named chunks, and a map of them at the end of the file.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use openreadout_nd2::{CHUNK_MAGIC_BYTES, CHUNK_MAP_SIGNATURE, FILE_MAP_NAME, lv_decode, variant_decode};
use serde_json::Value;

use crate::base::Result;
use crate::base::catch_panic;
use crate::formats::binary::{decode_text, number_at};
use crate::formats::input_file::InputFile;
use crate::formats::xml;

/// The size of a chunk's signature and lengths.
const CHUNK_HEADER_BYTES: u64 = 16;

pub(super) struct Nd2File {
    pub input: InputFile,
    /// The offsets of the chunks that aren't frames, by name.
    chunks: BTreeMap<String, u64>,
    /// The offsets of the frames, by number.
    frames: HashMap<usize, u64>,
}

impl Nd2File {
    pub fn open(input: InputFile) -> Result<Self> {
        let tail_len = CHUNK_MAP_SIGNATURE.len() as u64 + 8;
        let tail = input.read_metadata(input.len.saturating_sub(tail_len), tail_len, "its map of chunks")?;
        let Some(offset) = tail.strip_prefix(CHUNK_MAP_SIGNATURE.as_bytes()) else {
            return Err(input.damaged(
                "it doesn't end with a map of chunks, as if it was cut short or is still being recorded",
            ));
        };
        let mut file = Self { input, chunks: BTreeMap::new(), frames: HashMap::new() };
        let map = file.read(number_at(offset, 0), FILE_MAP_NAME)?;
        let mut rest = &map[..];
        while !rest.starts_with(CHUNK_MAP_SIGNATURE.as_bytes()) {
            // An entry is a name that ends in `!`, an offset and a length.
            let end = rest.iter().position(|&byte| byte == b'!');
            let Some(entry) = end.and_then(|end| rest.split_off(..end + 17)) else {
                return Err(file.input.damaged("its map of chunks has no end"));
            };
            let (name, offset) = entry.split_at(entry.len() - 16);
            let name = String::from_utf8_lossy(name);
            match name.strip_prefix("ImageDataSeq|").and_then(|rest| rest.trim_end_matches('!').parse().ok())
            {
                Some(number) => file.frames.insert(number, number_at(offset, 0)),
                None => file.chunks.insert(name.into(), number_at(offset, 0)),
            };
        }
        Ok(file)
    }

    pub fn frame_count(&self) -> usize {
        self.frames.len()
    }

    /// Returns the byte range of a frame's stored pixels, which follow its time stamp.
    pub fn frame(&self, number: usize) -> Result<Range<u64>> {
        let offset = self
            .frames
            .get(&number)
            .ok_or_else(|| self.input.damaged(format_args!("it lacks frame {number}")))?;
        let contents = self.contents(*offset, &format!("ImageDataSeq|{number}!"))?;
        Ok(contents.end.min(contents.start + 8)..contents.end)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.chunks.keys().map(String::as_str)
    }

    /// Reads a chunk, which is empty if there is none with this name.
    pub fn chunk(&self, name: &str) -> Result<Vec<u8>> {
        self.chunks.get(name).map_or(Ok(Vec::new()), |&offset| self.read(offset, name))
    }

    /// Decodes a chunk of metadata, which is either XML or binary. It is null if there is no such chunk.
    pub fn tree(&self, name: &str) -> Result<Value> {
        let bytes = self.chunk(name)?;
        let decoded = match bytes.trim_ascii_start() {
            [] => return Ok(Value::Null),
            [b'<', ..] | [0xEF, 0xBB, 0xBF, ..] => {
                xml::check_depth(&decode_text(&bytes)).and_then(|()| catch_panic(|| variant_decode(&bytes)))
            }
            _ => catch_panic(|| lv_decode(&bytes)),
        };
        let failed = |cause: String| {
            self.input.damaged(format_args!("its chunk {name:?} can't be decoded: {}", cause.escape_debug()))
        };
        decoded.flatten().map_err(failed)
    }

    fn read(&self, offset: u64, name: &str) -> Result<Vec<u8>> {
        let Range { start, end } = self.contents(offset, name)?;
        self.input.read_metadata(start, end - start, format_args!("its chunk {name:?}"))
    }

    fn contents(&self, offset: u64, name: &str) -> Result<Range<u64>> {
        let what = format_args!("its chunk {name:?}");
        let header = self.input.read_metadata(offset, CHUNK_HEADER_BYTES + name.len() as u64, what)?;
        if !(header.starts_with(&CHUNK_MAGIC_BYTES) && header.ends_with(name.as_bytes())) {
            return Err(self.input.damaged(format_args!("{what} should be at byte {offset}, but isn't")));
        }
        let (start, len) =
            (offset + CHUNK_HEADER_BYTES + u64::from(number_at::<u32>(&header, 4)), number_at(&header, 8));
        self.input.check_range(start, len, what).map(|()| start..start + len)
    }
}

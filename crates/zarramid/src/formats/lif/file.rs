//! The container of a LIF: an XML header, and a chain of named blocks.

use std::collections::HashMap;
use std::ops::Range;

use encoding_rs::UTF_16LE;

use crate::base::{Error, Result, interrupt};
use crate::formats::binary::number_at;
use crate::formats::input_file::InputFile;

/// Each block starts with this, and has a [`MARK`] before each length.
const BLOCK_SIGNATURE: &[u8] = b"\x70\0\0\0";
const MARK: u8 = 0x2A;
/// The size of the first block's signature and lengths.
const HEADER_BYTES: u64 = 13;

pub(super) fn has_signature(bytes: &[u8]) -> bool {
    bytes.starts_with(BLOCK_SIGNATURE) && bytes.get(8) == Some(&MARK)
}

pub(super) struct LifFile {
    pub xml: String,
    /// The byte range of each block's pixels, by name.
    pub blocks: HashMap<String, Range<u64>>,
}

impl LifFile {
    pub fn read(file: &InputFile) -> Result<Self> {
        let header = file.read_metadata(0, HEADER_BYTES, "its header")?;
        let len = 2 * u64::from(number_at::<u32>(&header, 9));
        let xml = read_text(file, HEADER_BYTES, len, "its XML")?;
        if !xml.trim_start().starts_with('<') {
            let problem = "this is one object of a Leica project, which is not read. Save the project as a LIF in LAS X";
            return Err(Error::format(file, problem));
        }
        let (mut blocks, mut offset) = (HashMap::new(), HEADER_BYTES + len);
        // Version 1 has 32 bits for the size of a block.
        let size_bytes = if xml.starts_with("<LMSDataContainerHeader Version=\"1\"") { 4 } else { 8 };
        while offset < file.len {
            interrupt::check()?;
            let fields = file.read_metadata(offset, 14 + size_bytes as u64, "a block's header")?;
            // Some files end in padding. A block that is lost there is missed by its image.
            if fields.iter().all(|&byte| byte == 0) {
                break;
            }
            if !has_signature(&fields) || fields[9 + size_bytes] != MARK {
                return Err(file.damaged(format_args!("a block should be at byte {offset}, but isn't")));
            }
            let size =
                if size_bytes == 4 { number_at::<u32>(&fields, 9).into() } else { number_at(&fields, 9) };
            let (name_at, name_len) =
                (offset + fields.len() as u64, 2 * u64::from(number_at::<u32>(&fields, 10 + size_bytes)));
            let (name, start) = (read_text(file, name_at, name_len, "a block's name")?, name_at + name_len);
            file.check_range(start, size, "a block of pixels")?;
            offset = start + size;
            blocks.insert(name, start..offset);
        }
        Ok(Self { xml, blocks })
    }
}

fn read_text(file: &InputFile, offset: u64, len: u64, what: &str) -> Result<String> {
    Ok(UTF_16LE.decode(&file.read_metadata(offset, len, what)?).0.into())
}

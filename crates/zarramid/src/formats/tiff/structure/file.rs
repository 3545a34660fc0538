//! An open TIFF file, and its header.

use std::fmt;

use crate::base::{ByteOrder, Error, Result};
use crate::formats::input_file::InputFile;
use crate::storage::Location;

/// The most bytes in one piece of metadata.
const MAX_METADATA_BYTES: u64 = 256 << 20;

pub(crate) fn has_signature(first_bytes: &[u8]) -> bool {
    signature(first_bytes).is_some()
}

/// Returns the byte order and the size of an offset.
fn signature(first_bytes: &[u8]) -> Option<(ByteOrder, usize)> {
    match first_bytes.first_chunk()? {
        b"II*\0" => Some((ByteOrder::Little, 4)),
        b"MM\0*" => Some((ByteOrder::Big, 4)),
        b"II+\0" => Some((ByteOrder::Little, 8)),
        b"MM\0+" => Some((ByteOrder::Big, 8)),
        _ => None,
    }
}

/// Decodes an unsigned integer of up to eight bytes.
pub fn unsigned(bytes: &[u8], order: ByteOrder) -> u64 {
    let append = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
    match order {
        ByteOrder::Little => bytes.iter().rev().fold(0, append),
        ByteOrder::Big => bytes.iter().fold(0, append),
    }
}

/// An open file with a TIFF header. It displays as its path.
pub struct TiffFile {
    pub(crate) input: InputFile,
    pub path: Location,
    pub order: ByteOrder,
    /// The size of an offset: 4 bytes, or 8 in a BigTIFF.
    pub(super) offset_size: usize,
    pub(super) first_directory: u64,
}

impl TiffFile {
    pub fn open(path: &Location) -> Result<Self> {
        Self::new(InputFile::open(path)?)
    }

    pub(crate) fn new(input: InputFile) -> Result<Self> {
        let mut header = [0; 16];
        input.read_at(0, &mut header[..input.len.min(16) as usize])?;
        let Some((order, offset_size)) = signature(&header) else {
            return Err(Error::format(input, "it is not a TIFF file. Check the path"));
        };
        let first_directory = unsigned(&header[offset_size..2 * offset_size], order);
        Ok(Self { path: input.location.clone(), input, order, offset_size, first_directory })
    }

    /// Checks that the range lies within the file. `what` names the range in the error.
    pub fn check_range(&self, offset: u64, len: u64, what: impl fmt::Display) -> Result<()> {
        let (end, file_len) = (offset.saturating_add(len), self.input.len);
        if end > file_len {
            return Err(self.damaged(format_args!("it has {file_len} bytes, but {what} ends at byte {end}")));
        }
        Ok(())
    }

    /// Reads metadata, after checking its offset and length, which come from the file and can't be trusted.
    pub fn read_metadata(&self, offset: u64, len: u64, what: impl fmt::Display) -> Result<Vec<u8>> {
        self.check_range(offset, len, &what)?;
        Self::check_metadata_size(self, len, what)?;
        let mut bytes = vec![0; len as usize];
        self.input.read_at(offset, &mut bytes)?;
        Ok(bytes)
    }

    /// Reads a whole metadata file that accompanies a TIFF.
    pub fn read_sidecar(path: &Location) -> Result<Vec<u8>> {
        let input = InputFile::open(path)?;
        Self::check_metadata_size(&input, input.len, "the file")?;
        let mut bytes = vec![0; input.len as usize];
        input.read_at(0, &mut bytes)?;
        Ok(bytes)
    }

    fn check_metadata_size(path: impl fmt::Display, len: u64, what: impl fmt::Display) -> Result<()> {
        if len > MAX_METADATA_BYTES {
            let problem = format_args!(
                "{what} has {len} bytes, and metadata is read only up to {} MiB. Export smaller parts",
                MAX_METADATA_BYTES >> 20
            );
            return Err(Error::format(path, problem));
        }
        Ok(())
    }

    pub fn damaged(&self, problem: impl fmt::Display) -> Error {
        Error::damaged(self, problem)
    }

    pub fn unsupported(&self, feature: impl fmt::Display) -> Error {
        let remedy = "Convert it to a plain or Deflate-compressed TIFF, \
                      or read it in Python with tifffile and pass the array to write_image";
        Error::format(self, format_args!("TIFFs with {feature} are not supported. {remedy}"))
    }
}

impl fmt::Display for TiffFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.input.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_needs_its_number_in_its_own_byte_order() {
        assert!([b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"].iter().all(|bytes| has_signature(*bytes)));
        assert!(!has_signature(b"II\0*") && !has_signature(b"II*"));
    }
}

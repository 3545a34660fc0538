//! An open TIFF file, and its header.

use std::fmt;

use crate::base::{ByteOrder, Error, Result};
use crate::formats::input_file::InputFile;
use crate::storage::Location;

/// The most bytes in one piece of metadata.
const MAX_METADATA_BYTES: u64 = 256 << 20;

/// Whether a file that starts like this is a classic TIFF or a BigTIFF.
pub(crate) fn has_signature(first_bytes: &[u8]) -> bool {
    signature(first_bytes).is_some()
}

/// The byte order, and the size of an offset.
fn signature(first_bytes: &[u8]) -> Option<(ByteOrder, usize)> {
    match first_bytes.first_chunk()? {
        b"II*\0" => Some((ByteOrder::Little, 4)),
        b"MM\0*" => Some((ByteOrder::Big, 4)),
        b"II+\0" => Some((ByteOrder::Little, 8)),
        b"MM\0+" => Some((ByteOrder::Big, 8)),
        _ => None,
    }
}

/// The number in up to eight bytes.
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
    pub(super) word: usize,
    pub(super) first_directory: u64,
}

impl TiffFile {
    pub fn open(path: &Location) -> Result<Self> {
        Self::new(InputFile::open(path)?)
    }

    pub(crate) fn new(input: InputFile) -> Result<Self> {
        let mut header = [0; 16];
        input.read_at(0, &mut header[..input.len.min(16) as usize])?;
        let Some((order, word)) = signature(&header) else {
            return Err(Error::format(input, "it is not a TIFF file. Check the path"));
        };
        let first_directory = unsigned(&header[word..2 * word], order);
        Ok(Self { path: input.location.clone(), input, order, word, first_directory })
    }

    /// Checks that the file reaches to the end of `what`.
    pub fn require(&self, offset: u64, len: u64, what: impl fmt::Display) -> Result<()> {
        let (end, file_len) = (offset.saturating_add(len), self.input.len);
        if end > file_len {
            return Err(self.damaged(format_args!("it has {file_len} bytes, but {what} ends at byte {end}")));
        }
        Ok(())
    }

    /// Reads metadata whose place and length the file itself gave, so that neither can be trusted.
    pub fn metadata(&self, offset: u64, len: u64, what: impl fmt::Display) -> Result<Vec<u8>> {
        self.require(offset, len, &what)?;
        Self::check_metadata_size(self, len, what)?;
        let mut bytes = vec![0; len as usize];
        self.input.read_at(offset, &mut bytes)?;
        Ok(bytes)
    }

    /// Reads the whole of a file of metadata that goes with a TIFF.
    pub fn sidecar(path: &Location) -> Result<Vec<u8>> {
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

    /// The error for a valid file that uses `feature`.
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

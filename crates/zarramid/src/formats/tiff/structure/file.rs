//! An open TIFF file, and its header.

use std::collections::HashMap;
use std::fmt;
use std::sync::OnceLock;

use crate::base::{ByteOrder, Error, Result};
use crate::formats::binary::unsigned;
use crate::formats::input_file::InputFile;
use crate::storage::Location;

/// The makers' formats that bend TIFF's rules for offsets and lengths.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TiffVariant {
    Standard,
    /// Zeiss LSM lists the decoded lengths of compressed strips, and its offsets wrap around at 4 GiB.
    Lsm,
    /// Hamamatsu NDPI above 4 GiB has the upper halves of its offsets after each directory.
    WideNdpi,
}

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

/// An open file with a TIFF header. It displays as its path.
pub struct TiffFile {
    pub(crate) input: InputFile,
    pub path: Location,
    pub order: ByteOrder,
    /// The size of an offset: 4 bytes, or 8 in a BigTIFF.
    pub(super) offset_size: usize,
    pub(super) first_directory: u64,
    /// The same, if it has 64 bits although the header says 32.
    pub(super) wide_first_directory: u64,
    /// Set when the pages are scanned.
    pub(super) variant: OnceLock<TiffVariant>,
    /// For an LSM file above 4 GiB: the true offset of the first strip of the page at each directory.
    pub first_strips: OnceLock<HashMap<u64, u64>>,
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
        Ok(Self {
            path: input.location.clone(),
            input,
            order,
            offset_size,
            first_directory,
            wide_first_directory: unsigned(&header[4..12], order),
            variant: OnceLock::new(),
            first_strips: OnceLock::new(),
        })
    }

    pub fn variant(&self) -> TiffVariant {
        self.variant.get().copied().unwrap_or(TiffVariant::Standard)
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

//! The constants of the blosc frame format.

pub(crate) const HEADER_LEN: usize = 16;
pub(crate) const MAX_WRITE_BLOCK: usize = 256 << 10;
/// Readers treat a block as a single stream if its byte planes are shorter than this.
pub(super) const MIN_PLANE: usize = 128;

/// The versions of the frame format and of the compressor's format.
pub(super) const VERSIONS: [u8; 2] = [2, 1];
pub(super) const BYTE_SHUFFLED: u8 = 0x01;
pub(super) const STORED: u8 = 0x02;
pub(super) const NOT_SPLIT: u8 = 0x10;
pub(super) const LZ4: u8 = 1 << 5;
pub(super) const ZSTD: u8 = 4 << 5;

//! The list of supported formats.

use super::format::{FormatInfo, Formats};

/// The order matters: the first format that recognises a path opens it.
pub(super) const FORMATS: Formats = &[
    &super::yokogawa::YokogawaFormat,
    &super::zarr::ZarrStoreFormat,
    &super::tiff::TiffFormat,
    &super::npy::NpyFormat,
    &super::mrc::MrcFormat,
    &super::png::PngFormat,
    &super::stack::StackFormat,
];

/// Returns the formats that zarramid reads.
pub fn formats() -> impl Iterator<Item = FormatInfo> {
    FORMATS.iter().map(|format| format.info())
}

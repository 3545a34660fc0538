//! The one list of formats.

use super::format::{FormatInfo, Formats};

/// Each format that is read. The first one that recognises a path opens it.
pub(super) const FORMATS: Formats = &[
    &super::zarr::ZarrStoreFormat,
    &super::yokogawa::YokogawaFormat,
    &super::tiff::TiffFormat,
    &super::png::PngFormat,
    &super::npy::NpyFormat,
    &super::stack::StackFormat,
];

/// The formats that are read.
pub fn formats() -> impl Iterator<Item = FormatInfo> {
    FORMATS.iter().map(|format| format.info())
}

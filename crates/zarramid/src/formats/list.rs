//! The one list of formats.

use super::format::{FormatInfo, Formats};
use super::npy::NpyFormat;
use super::png::PngFormat;
use super::stack::StackFormat;
use super::tiff::TiffFormat;
use super::yokogawa::YokogawaFormat;
use super::zarr::ZarrStores;

/// Each format that is read. The first one that recognises a path opens it.
pub(super) const FORMATS: Formats =
    &[&ZarrStores, &YokogawaFormat, &TiffFormat, &PngFormat, &NpyFormat, &StackFormat];

/// The formats that are read.
pub fn formats() -> impl Iterator<Item = FormatInfo> {
    FORMATS.iter().map(|format| format.info())
}

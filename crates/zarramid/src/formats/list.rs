//! The list of supported formats.

use super::format::{FormatInfo, Formats};

/// The order matters: the first format that recognises a path opens it.
pub(super) const FORMATS: Formats = &[
    &super::yokogawa::YokogawaFormat,
    &super::zarr::ZarrStoreFormat,
    &super::czi::CziFormat,
    &super::nd2::Nd2Format,
    &super::lif::LifFormat,
    &super::olympus::VsiFormat,
    &super::olympus::OirFormat,
    &super::olympus::OifFormat,
    &super::bdv::BdvFormat,
    &super::imaris::ImarisFormat,
    &super::hdf5::Hdf5Format,
    &super::n5::N5Format,
    &super::tiff::TiffFormat,
    &super::npy::NpyFormat,
    &super::deltavision::DeltaVisionFormat,
    &super::mrc::MrcFormat,
    &super::png::PngFormat,
    &super::stack::StackFormat,
];

/// Returns the formats that zarramid reads.
pub fn formats() -> impl Iterator<Item = FormatInfo> {
    FORMATS.iter().map(|format| format.info())
}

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
    &super::harmony::HarmonyFormat,
    &super::imagexpress::ImageXpressFormat,
    &super::tiff::TiffFormat,
    &super::npy::NpyFormat,
    &super::deltavision::DeltaVisionFormat,
    &super::mrc::MrcFormat,
    &super::png::PngFormat,
    &super::stack::StackFormat,
];

/// Returns the formats that zarramid writes. Their extensions are those of a destination.
pub fn written_formats() -> impl Iterator<Item = FormatInfo> {
    let zarr = FormatInfo {
        name: "OME-Zarr",
        extensions: &["zarr", "ozx"],
        description: "Versions 0.4, 0.5 and 0.6; as a folder, or from 0.5 on as one zip file",
        stacks: false,
    };
    [zarr, super::tiff::EXPORT_FORMAT].into_iter()
}

/// Returns the formats that zarramid reads.
pub fn formats() -> impl Iterator<Item = FormatInfo> {
    FORMATS.iter().map(|format| format.info())
}

//! Writes OME-TIFF: a tiled BigTIFF with a directory for each plane, and its lower levels in SubIFDs.
//!
//! The header comes first, then all tiles (`tiles`), and last the directories (`file`), the first of which
//! has the OME-XML (`image`).

mod file;
mod image;
mod tiles;

pub(crate) use file::{EXPORT_FORMAT, ExportFile, TileExtent};
pub(crate) use image::ExportedImage;
pub(super) use image::exported_descriptions;
pub(crate) use tiles::TileEncoder;

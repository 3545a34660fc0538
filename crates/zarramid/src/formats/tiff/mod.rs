//! TIFF and BigTIFF, with the metadata that microscopes and their software put in them.
//!
//! A file is a chain of *pages*, each a 2-D picture that is cut into *segments* (strips or tiles).
//! A *dialect* such as OME-TIFF says how pages stack into images, the *series*.
//!
//! Opening walks the chain once ([`structure`]), lets the [`dialect`] pick a [`series`], and keeps only the
//! location of each plane ([`image`]). Reading cuts a region into planes ([`reader`]) and the planes into
//! segments ([`page_reader`]), which [`decode`] streams into bands of rows. [`export`] writes OME-TIFF.

mod arrangement;
mod decode;
mod dialect;
mod export;
mod format;
mod image;
mod page_reader;
mod reader;
mod series;
mod structure;
#[cfg(test)]
mod tests;

pub(crate) use dialect::MetaPlane;
pub(crate) use export::{EXPORT_FORMAT, ExportFile, ExportedImage, TileEncoder, TileExtent};
pub(crate) use format::TiffFormat;

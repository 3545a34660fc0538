//! OME-TIFF: an XML document lists the images, and says which page of which file holds each plane.

mod files;
mod metadata;
mod planes;
mod select;
mod xml;

pub(crate) use select::{companion, recognizes, select};

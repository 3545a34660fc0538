//! OME-TIFF: an XML document lists the images, and says which page of which file holds each plane.
//!
//! `select` picks the images, `planes` finds their pages in the `files`, and `metadata` describes them.

mod files;
mod metadata;
mod planes;
mod select;
mod xml;

pub(crate) use select::{read_companion, recognizes, select};

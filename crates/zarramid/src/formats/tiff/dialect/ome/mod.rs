//! OME-TIFF: an XML document lists the images, and says which page of which file holds each plane.
//!
//! `select` picks the images, `planes` finds their pages in the `files`, and `metadata` describes them.
//! A `modulo` annotation folds another dimension into one of an `image`'s axes.

mod files;
mod image;
mod metadata;
mod modulo;
mod planes;
mod select;

pub(crate) use select::{read_companion, recognizes, select};

//! Plates that Revvity's Harmony exports from an Operetta or an Opera Phenix: a TIFF for each plane, and an index.
//!
//! `index` streams the records of the index, and `format` makes a measurement of them.

mod format;
mod index;

pub(crate) use format::HarmonyFormat;
pub(crate) use index::{INDEX_NAMES, find_image};

//! Formats whose pixels are read by the OpenReadout crates.
//!
//! `files` lets those crates read from our stores, `file` opens and describes a dataset, and `source` reads it.

mod file;
mod files;
mod source;
mod tree;

pub(super) use file::ReadoutFile;
pub(super) use tree::find_key;

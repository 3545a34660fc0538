//! Packs a finished store into one zip file, as OME's RFC-9 specifies.
//!
//! `contents` checks the store, `existing` deals with a file at the destination, and `write` makes the zip.

mod contents;
mod existing;
mod write;

pub(crate) use contents::is_packable;
pub(crate) use existing::{ReplacePolicy, check_zip_destination, has_same_contents, unpack};
pub use write::pack;
pub(crate) use write::{check_packing, pack_into};

//! A finished store as one zip file, in the form of OME's RFC-9.

mod contents;
mod existing;
mod write;

pub(crate) use contents::is_packable;
pub(crate) use existing::{Replacing, check_zip_destination, has_same_contents, unpack};
pub use write::pack;
pub(crate) use write::pack_into;

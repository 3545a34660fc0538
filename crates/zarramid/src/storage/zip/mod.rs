//! Zip files.

mod archive;
mod cursor;
mod write;

pub(crate) use archive::{Archive, has_zip_extension};
pub(crate) use write::ZipFile;

//! Zip files such as `.ozx`. `archive` is a read-only store, and `write` packs files into a new zip file.

mod archive;
mod cursor;
mod write;

pub(crate) use archive::{Archive, has_zip_extension};
pub(crate) use write::ZipFile;

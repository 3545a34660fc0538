//! Zip files.

pub(crate) mod archive;
mod cursor;

pub(crate) use archive::Archive;

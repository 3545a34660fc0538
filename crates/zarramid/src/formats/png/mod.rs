//! Reads PNG files as sources, and writes thumbnails.

mod read;
mod write;

pub(crate) use read::PngFormat;
pub(crate) use write::PictureFile;

//! PNG files.

mod read;
mod write;

pub(crate) use read::PngFormat;
pub(crate) use write::PictureFile;

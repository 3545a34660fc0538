//! Zeiss CZI.
//!
//! A file is a list of *subblocks*, each a tile of one plane with its place on every dimension. `file` reads
//! that list, `scenes` sorts it into images, `metadata` describes those from the XML, and `tiles` reads them.

mod file;
mod format;
mod metadata;
mod scenes;
mod subblock;
mod tiles;

pub(crate) use format::CziFormat;

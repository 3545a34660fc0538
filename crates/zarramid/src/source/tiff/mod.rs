//! TIFF.

mod arrangement;
mod decode;
mod dialect;
mod page_reader;
mod series;
mod structure;

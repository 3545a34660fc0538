//! TIFF.

mod decode;
mod page_reader;
mod structure;

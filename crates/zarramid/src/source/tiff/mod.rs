//! TIFF.

mod structure;

//! MRC files and CCP4 maps, as electron microscopy uses them.
//!
//! `format` recognises and opens a file, `header` parses its first bytes, and `axes` derives the coordinates.

mod axes;
mod format;
mod header;

pub(crate) use format::MrcFormat;

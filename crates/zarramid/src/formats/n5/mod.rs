//! N5: a folder of groups and datasets, each with an `attributes.json`, and a file for each block.
//!
//! `array` reads one dataset, and `format` makes a series of each.

mod array;
mod format;

pub(super) use array::N5Array;
pub(crate) use format::N5Format;

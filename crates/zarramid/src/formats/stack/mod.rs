//! Many files that make up one image, given as a folder, a glob, or a pattern such as `img_z{z}.tif`.
//!
//! `open` finds the files, and a `pattern` or their `names` give each file its labels. `file_grid` checks
//! that the labels fill a grid, and `files` reads that grid as one source.

mod file_grid;
mod files;
mod labelled;
mod names;
mod number;
mod open;
mod pattern;

pub(crate) use open::{StackFormat, glob};

//! Pictures in files of their own that make up one image: a folder, a glob, or a pattern with `{z}` and the like.
//!
//! A [`pattern`] or the [`names`] themselves give each file its labels, [`lattice`] checks that those fill
//! a grid, and the [`stack`] reads them.

mod file_grid;
mod files;
mod labelled;
mod names;
mod number;
mod open;
mod pattern;

pub(crate) use open::StackFormat;

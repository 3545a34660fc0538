//! Nikon ND2.
//!
//! A file is a set of named chunks (`file`). Some hold `metadata`, and each of the others holds one of the
//! `frames`: a plane with all its channels interleaved. Nested loops, such as over time and z, count the frames.

mod file;
mod format;
mod frames;
mod metadata;
mod wells;

pub(crate) use format::Nd2Format;

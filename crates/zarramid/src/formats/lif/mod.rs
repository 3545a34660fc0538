//! Leica LIF.
//!
//! A `file` is an XML header and blocks of uncompressed pixels. The header gives each `image` a block and the
//! stride of each of its dimensions, and has the `channels`. `tiles` reads the pixels.

mod channels;
mod file;
mod format;
mod image;
mod tiles;

pub(crate) use format::LifFormat;

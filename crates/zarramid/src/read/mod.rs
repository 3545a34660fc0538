//! Handles to stored images and arrays, and reading from them.

mod array;
mod blocks;
mod image;
mod slice;

pub use array::Array;
pub use blocks::Blocks;
pub(crate) use blocks::shape_within;
pub use image::Image;
pub use slice::Slice;
pub(crate) use slice::{check_slices, selected, spanned};

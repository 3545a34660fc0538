//! Handles to stored images and arrays, and reading from them.

mod array;
mod image;
mod slice;

pub use array::Array;
pub use image::Image;
pub use slice::Slice;

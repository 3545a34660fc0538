//! Handles to stored images and arrays, and reading from them.

mod array;
mod image;

pub use array::Array;
pub use image::Image;

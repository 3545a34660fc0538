//! Handles to stored images and arrays, and reading from them.

mod any;
mod array;
mod image;

pub use any::{Opened, open};
pub use array::Array;
pub use image::Image;

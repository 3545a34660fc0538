//! Read-only handles: [`Image`], [`Array`], and [`open`] for a path whose contents are unknown.

mod any;
mod array;
mod image;

pub use any::{Opened, open};
pub use array::Array;
pub use image::Image;

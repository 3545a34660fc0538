//! Making a level from the one above: each window of pixels becomes one pixel.
//!
//! `windows` walks the geometry, and each method is a [`windows::Rule`] that sees only values.

mod extreme;
mod float;
mod following;
mod mean;
mod method;
mod mode;
mod windows;

pub(crate) use following::Following;
pub use method::Method;
pub(crate) use method::{MAX_WINDOW, reduced};

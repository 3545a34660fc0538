//! Small colour pictures of images and plates, to judge them by eye.

mod composite;
mod html;
mod options;
mod picture;
mod plane;
mod plate;

pub(crate) use composite::{Composite, Window};
pub use options::ThumbnailOptions;
pub use picture::Picture;

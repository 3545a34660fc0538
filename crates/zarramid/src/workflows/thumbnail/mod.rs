//! Small colour pictures of images and plates.
//!
//! `plane` reads one channel at the picture's size, and `composite` blends the channels and labels into a
//! `picture`. `plate` puts composites in a grid, and `html` wraps a thumbnail for notebooks.

mod composite;
mod html;
mod options;
mod picture;
mod plane;
mod plate;

pub(crate) use composite::{Composite, Window};
pub use html::lazy_html;
pub use options::ThumbnailOptions;
pub use picture::Picture;

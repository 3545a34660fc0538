//! Running the user's function on an image, block by block: as a lazy source, or to segment it.

mod components;
mod defaults;
mod image;
mod provisional;
mod rerun;
mod segmenter;
mod settings;
mod stitch;

pub(crate) use image::plan_segment;
pub use image::segment;
pub use settings::{ChannelChoice, Segmentation};

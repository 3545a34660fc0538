//! Segments an image block by block, into labels whose ids are unique across the image.
//!
//! `image` builds the job. Before that job writes, `segmenter` calls the user's function and saves the
//! `block_labels`, and `stitch` joins and numbers the objects. `compare` checks a resumed write.

mod block_labels;
mod compare;
mod components;
mod defaults;
mod image;
mod segmenter;
mod settings;
mod stitch;

pub(crate) use image::plan_segment;
pub use image::segment;
pub use settings::{ChannelChoice, Segmentation};

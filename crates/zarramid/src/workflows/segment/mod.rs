//! Segments an image block by block, into labels whose ids are unique across the image.
//!
//! `image` turns a `job` into a write. Before that, `segmenter` has a `worker` call the user's function on each block
//! of the `input` and save the `block_labels`, and `stitch` joins and numbers the objects. `compare` checks a resumed write.

mod block_labels;
mod compare;
mod components;
mod defaults;
mod image;
mod input;
mod job;
mod segmenter;
mod settings;
mod stitch;
mod worker;

pub use image::segment;
pub use job::SegmentJob;
pub use settings::{ChannelChoice, Segmentation};
pub use worker::{SegmentScheduler, SegmentTasks, SegmentWorker};

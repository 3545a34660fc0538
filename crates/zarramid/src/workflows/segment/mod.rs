//! Segments an image block by block, into labels whose ids are unique across the image.
//!
//! `image` builds the job. Before that job writes, `segmenter` has a `worker` call the user's function on each block
//! of the `input` and save the `block_labels`, and `stitch` joins and numbers the objects. `compare` checks a resumed write.

mod block_labels;
mod compare;
mod components;
mod defaults;
mod image;
mod input;
mod segmenter;
mod settings;
mod stitch;
mod worker;

pub use image::{SegmentJob, segment};
pub use settings::{ChannelChoice, Segmentation};
pub use worker::{SegmentScheduler, SegmentTasks, SegmentWorker};

//! Running the user's function on an image, block by block: as a lazy source, or to segment it.

mod components;
mod defaults;
mod mapped;
mod provisional;
mod rerun;
mod segment;
mod segmenter;
mod stitch;
mod tiling;
mod turnstile;

pub use mapped::{BlockFunction, Mapped};
pub(crate) use segment::preview_segment;
pub use segment::{ChannelChoice, Segmentation, segment};
pub use tiling::{Cutting, Position, Tiling};

//! Running the user's function on an image, block by block: as a lazy source, or to segment it.

mod mapped;
mod provisional;
mod rois;
mod segment;
mod stitch;
mod tiling;
mod turnstile;

pub use mapped::{BlockFunction, Mapped};
pub use segment::{Segmentation, segment};
pub use tiling::{Cutting, Position, Tiling};

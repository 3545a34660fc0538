//! Operations on sources.
//!
//! `map`, `illumination` and `float_labels` wrap a source and compute pixels as they are read. `slice` reads
//! part of a source, `blocks` divides an array into regions, and `empty` is a source without pixels.

mod blocks;
mod empty;
mod float_labels;
mod illumination;
mod map;
mod slice;

pub use blocks::Blocks;
pub(crate) use blocks::shape_within;
pub(crate) use empty::EmptySource;
pub(crate) use float_labels::{FloatLabels, label_id};
pub use illumination::{Background, Illumination};
pub(crate) use illumination::{
    ChannelCorrection, ClipCounts, Corrected, PriorCorrection, record_corrections,
};
pub use map::{BlockFunction, BlockLayout, BlockPosition, Mapped, Tiling};
pub(crate) use map::{CallLimit, expand_per_axis, invalid_result};
pub use slice::Slice;
pub(crate) use slice::{check_slices, read_slices, selected, spanned};

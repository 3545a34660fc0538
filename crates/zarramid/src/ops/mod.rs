//! Operations on sources.
//!
//! `map`, `select`, `project`, `concat`, `relabel`, `illumination` and `float_labels` are steps: they wrap sources and
//! make pixels as they are read. `alignment` checks that several sources fit together, and a `pipeline` reads a
//! chain of steps. `slice` reads part of a source, `blocks` divides an array into regions, and `empty` is a source
//! without pixels.

mod alignment;
mod blocks;
mod concat;
mod empty;
mod float_labels;
mod illumination;
mod label_grid;
mod map;
mod patches;
mod pipeline;
mod project;
mod relabel;
mod select;
mod slice;
mod upsampled;

pub use alignment::name_axes;
pub(crate) use alignment::{has_coordinates, with_all_axes};
pub use blocks::Blocks;
pub(crate) use blocks::shape_within;
pub use concat::concat;
pub(crate) use empty::EmptySource;
pub(crate) use float_labels::{FloatLabels, label_id};
pub use illumination::{Background, Illumination};
pub(crate) use illumination::{
    ChannelCorrection, ClipCounts, Corrected, FieldPlane, PendingEstimate, PriorCorrection,
    record_corrections,
};
pub(crate) use label_grid::LabelGrid;
pub use map::{BlockFunction, BlockLayout, BlockPosition, CallLimit, Mapped, Tiling};
pub(crate) use map::{expand_per_axis, invalid_result};
pub(crate) use patches::Patches;
pub use pipeline::{Parcel, PipelineTask, PipelineTasks};
pub(crate) use pipeline::{PipelinePass, PixelStore, Wanted, costs_at_most, share_blocks};
pub use project::project;
pub use relabel::relabel;
pub use select::{AxisIndex, AxisSelection, Selection, select};
pub(crate) use select::{history_of_part, select_parts};
pub(crate) use slice::{check_slices, read_slices};
pub(crate) use upsampled::Upsampled;

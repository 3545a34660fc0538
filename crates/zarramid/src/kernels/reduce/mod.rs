//! Downsampling: each window of pixels becomes one pixel of the next level.
//!
//! `method` picks a kernel from `mean`, `half_mean`, `mode` or `extreme`, and `windows` applies it to every window.
//! `incremental` does this in steps, while a chunk is being encoded. `projection` reduces a whole axis, plane by plane.

mod extreme;
mod float;
mod half_mean;
mod incremental;
mod mean;
mod method;
mod mode;
mod projection;
mod windows;

pub(crate) use incremental::IncrementalReduce;
pub use method::Method;
pub(crate) use method::{MAX_WINDOW, reduced};
pub use projection::Projection;
pub(crate) use projection::ProjectionKernel;

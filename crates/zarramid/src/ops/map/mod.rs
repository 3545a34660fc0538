//! Applying a user's function to a source, block by block.
//!
//! [`Tiling`] defines the blocks and their halos. [`Mapped`] is the source that calls the function as it is
//! read, and [`CallLimit`] bounds the number of concurrent calls.

mod call_limit;
mod mapped;
mod tiling;

pub use call_limit::CallLimit;
pub(crate) use mapped::invalid_result;
pub use mapped::{BlockFunction, Mapped};
pub(crate) use tiling::expand_per_axis;
pub use tiling::{BlockLayout, BlockPosition, Tiling};

//! A function of the user's, applied block by block.

mod call_limit;
mod mapped;
mod tiling;

pub(crate) use call_limit::CallLimit;
pub(crate) use mapped::unfit;
pub use mapped::{BlockFunction, Mapped};
pub(crate) use tiling::spread;
pub use tiling::{BlockLayout, BlockPosition, Tiling};

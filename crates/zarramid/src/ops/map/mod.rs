//! A function of the user's, applied block by block.

mod mapped;
mod tiling;
mod turnstile;

pub(crate) use mapped::unfit;
pub use mapped::{BlockFunction, Mapped};
pub(crate) use tiling::spread;
pub use tiling::{BlockLayout, BlockPosition, Tiling};
pub(crate) use turnstile::Turnstile;

//! Geometry: boxes of pixels and regular grids of cells. No pixels and no I/O.

mod dims;
mod index;
mod region;
mod regular;
mod slice;

pub(crate) use dims::{Dims, gcd, grown_in_plane, halved, inverse, lcm, permuted, volume, zip_with};
pub(crate) use index::RegionIndex;
pub use region::Region;
pub use regular::BlockLengths;
pub(crate) use regular::Grid;
pub use slice::Slice;
pub(crate) use slice::{Indices, selected, spanned};

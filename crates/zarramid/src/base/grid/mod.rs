//! Geometry: boxes of pixels and regular grids of cells. No pixels and no I/O.

mod dims;
mod region;
mod regular;

pub(crate) use dims::{Dims, gcd, halved, inverse, lcm, permuted, volume, zip_with};
pub use region::Region;
pub use regular::BlockLengths;
pub(crate) use regular::Grid;

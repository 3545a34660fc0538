//! Statistics of pixels, with results that don't depend on the CPU or the number of threads.
//!
//! `values` turns a view into slices of numbers, and `kernel` adds those to [`Moments`]. [`Stats`], in
//! `table`, holds the moments of a whole region or of each index along one axis.

mod kernel;
mod moments;
mod number;
mod table;
mod values;

pub(crate) use kernel::MomentsKernel;
pub use moments::Moments;
pub(crate) use number::{PixelNumber, difference};
pub use table::Stats;
pub(crate) use values::{Values, each_value};

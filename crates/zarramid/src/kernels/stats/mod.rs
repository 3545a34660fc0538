//! Statistics of any source, in bounded memory and with the same bits for any number of threads.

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

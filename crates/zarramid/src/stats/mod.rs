//! Statistics of any source, in bounded memory and with the same bits for any number of threads.

mod histogram;
mod kernel;
mod moments;
mod number;
mod percentile;
mod scan;
mod summarise;
mod table;
mod values;

pub use moments::Moments;
pub use percentile::{Digits, percentiles};
pub use scan::Scan;
pub use table::Stats;

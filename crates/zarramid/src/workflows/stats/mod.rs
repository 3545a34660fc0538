//! Statistics, histograms and percentiles of any source.

mod histogram;
mod percentile;
mod scan;
mod summary;

pub use percentile::{Digits, percentiles};
pub use scan::Scan;

//! Statistics, histograms and percentiles of any source.
//!
//! `scan` reads a region in parallel. Each of the other files adds one kind of result to [`Scan`].

mod histogram;
mod percentile;
mod scan;
mod summary;

pub use percentile::{Digits, percentiles};
pub use scan::Scan;

//! Correcting uneven illumination: `max(raw - background, 0) / (flat / max(flat))`, field by field.
//!
//! The correction is a source that wraps another, so it costs no pass of its own and runs once for each
//! pixel, however many levels there are. The image's record lists the channels that have had it.

mod calibration;
mod corrected;
mod correction;

pub(crate) use corrected::{ClipCounts, Corrected};
pub use correction::{Background, Illumination};
pub(crate) use correction::{ChannelCorrection, PriorCorrection, record_corrections};

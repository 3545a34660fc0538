//! Correcting uneven illumination: `max(raw - background, 0) / (flat / max(flat))`, field by field.
//!
//! [`Illumination`] holds each channel's flat field and background, which `calibration` loads and checks.
//! [`Corrected`] wraps a source and applies them, so the correction needs no extra pass and runs once per
//! pixel. The image's attributes record which channels have been corrected. `estimate` derives flat fields from the images.

mod background;
mod calibration;
mod corrected;
mod correction;
mod estimate;

pub use background::Background;
pub(crate) use corrected::{ClipCounts, Corrected};
pub use correction::Illumination;
pub(crate) use correction::{ChannelCorrection, PriorCorrection, record_corrections};
pub(crate) use estimate::{FieldPlane, PendingEstimate};

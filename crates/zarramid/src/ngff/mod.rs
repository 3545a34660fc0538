//! OME-NGFF metadata: what an image says about itself, and its JSON in each version.

mod axis;
mod channel;
mod description;
pub(crate) mod units;

pub use axis::{Axis, AxisName};
pub use channel::{Channel, Color};
pub use description::Description;

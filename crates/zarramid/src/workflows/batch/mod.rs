//! Writing any number of series as one piece of work, for conversions, plates and corrections.
//!
//! [`ConvertSettings`] turns each series into a [`Job`](crate::Job), and a [`Batch`] plans and runs those jobs.

mod excerpt;
mod run;
mod series;
mod settings;

pub(crate) use excerpt::Reshaping;
pub use excerpt::followed_labels;
pub(crate) use run::{Batch, report_clipping};
pub(crate) use settings::{ConvertMode, ConvertSettings};

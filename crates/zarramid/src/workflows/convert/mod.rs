//! Converts a source into an image, a group of series, a plate, or one zip file.
//!
//! A [`Convert`] request (`request`) is planned into a [`ConvertPlan`] (`plan`), which can be printed or run.
//! `settings` makes one [`Job`](crate::Job) from each series, and a [`Batch`] runs the jobs. `series_group`
//! adds the group around several series, and `single_file` handles `.ozx` destinations.

mod batch;
mod ome_xml;
mod plan;
mod request;
mod series;
mod series_group;
mod settings;
mod single_file;

pub(crate) use batch::{Batch, report_clipping};
pub use plan::ConvertPlan;
pub use request::Convert;
pub(crate) use settings::{ConvertMode, ConvertSettings};

//! Converting whatever is at a path into an image, a group of series, a plate, or one zip file.
//!
//! A [`Convert`] request is planned into a [`ConvertPlan`], which can be printed or run. Each series of the source
//! becomes one [`Job`](crate::Job), and a [`Batch`] runs those.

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

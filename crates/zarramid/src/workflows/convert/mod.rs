//! Converting images with all that belongs to them, and correcting them on the way or in place.
//!
//! An [`Original`] is opened, a [`Recipe`] makes a job of it, and a [`Conversion`] checks and runs any
//! number of those as one piece of work.

mod collection;
mod conversion;
mod ome_xml;
mod original;
mod recipe;
mod request;
mod single_file;

pub(crate) use conversion::{Checked, Conversion, convert_one, report_clipping};
pub(crate) use original::Original;
pub(crate) use recipe::{Purpose, Recipe};
pub use request::Import;

//! Converts a source into an image, a group of series, a plate, or one file.
//!
//! A [`Convert`] request (`request`) is planned into a [`ConvertPlan`] (`plan`), which can be printed or run. A
//! [`Batch`](super::batch::Batch) makes one [`Job`](crate::Job) from each series, and runs them. `series_group` adds
//! the group around several series, `zip_file` handles `.ozx` destinations, and `export` those of
//! another format. `fuse` joins the series first. `each` converts many datasets, and `report` lists what became of them.

mod each;
mod export;
mod fuse;
mod plan;
mod report;
mod request;
mod series_group;
mod zip_file;

use crate::base::{Monitor, Result};
use crate::formats::{ExportFile, zarr_destination};
use crate::pyramid::Options;
use crate::storage::{Address, Location};
pub use each::{EachPlan, EachSummary};
pub use plan::ConvertPlan;
pub use report::{Conversion, ConversionStatus};
pub use request::Convert;
use zip_file::plan_zip;

impl Convert {
    /// Opens the source and plans the conversion. The name of `destination` picks one of the
    /// [`written_formats`](crate::written_formats).
    ///
    /// Invalid options and occupied destinations are reported here, except that the contents of an existing zip
    /// file are looked at only when the plan runs. See [`Job::plan`](crate::Job::plan).
    pub fn plan(
        self,
        destination: impl Into<Address>,
        options: Options,
        monitor: &mut dyn Monitor,
    ) -> Result<ConvertPlan> {
        match Location::new(destination)? {
            file if file.is_zip_path() => plan_zip(self, file, options, monitor),
            file if ExportFile::is_asked_by(&file) => self.plan_export(file, options, monitor),
            folder => self.plan_folder(zarr_destination(folder)?, options, None, monitor),
        }
    }
}

//! A step that computes the source of a job while the job holds its lock.

use super::resume::FinishedLevel;
use crate::base::{Monitor, Region, Result, Workers};
use crate::ops::PixelStore;
use crate::zarr::StagingDir;

/// Computes a job's source, and stores its intermediate results for a resume.
pub(crate) trait Preprocess: Sync {
    /// Has an outside scheduler do what it can of the work, if there is one. Returns whether there is.
    fn distribute(&self, staging_dir: &StagingDir, monitor: &mut dyn Monitor) -> Result<bool>;

    /// Does the rest of the work. Pixels that have to wait go to `store`.
    fn run(&self, staging_dir: &StagingDir, store: PixelStore, workers: &Workers) -> Result<()>;

    /// Recomputes at most two blocks, and returns a region where they differ from `result`, if any.
    fn difference(&self, result: &FinishedLevel, workers: &Workers) -> Result<Option<Region>>;
}

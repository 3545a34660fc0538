//! A step that computes the source of a job while the job holds its lock.

use super::resume::FinishedLevel;
use crate::base::{Region, Result, Workers};
use crate::zarr::StagingDir;

/// Computes a job's source, and stores its intermediate results for a resume.
pub(crate) trait Preprocess: Sync {
    fn run(&self, staging_dir: &StagingDir, workers: &Workers) -> Result<()>;

    /// Recomputes at most two blocks, and returns a region where they differ from `result`, if any.
    fn difference(&self, result: &FinishedLevel, workers: &Workers) -> Result<Option<Region>>;
}

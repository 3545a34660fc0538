//! A step that computes the source of a job while the job holds its lock.

use super::resume::FinishedLevel;
use crate::base::{Region, Result, Workers};
use crate::zarr::StagingDir;

/// A step that makes a job's source, and keeps its own work for a resume.
pub(crate) trait Preprocess: Sync {
    fn run(&self, staging_dir: &StagingDir, workers: &Workers) -> Result<()>;

    /// A place where it would give other pixels than `result` has, if it finds one on at most two blocks.
    fn difference(&self, result: &FinishedLevel, workers: &Workers) -> Result<Option<Region>>;
}

//! Writes multiscale images.
//!
//! A `Job` holds a source, a destination and `Options`. `plan` resolves these into a plain value, and `run`
//! locks the destination, stores the pixels and commits. `resume` finds the work that is already done.
//!
//! The `cascade` turns pixels into the files of every level. The `local` driver feeds it from threads, and
//! the `distributed` driver from dask tasks. The `live` driver changes a stored image in place. `export` has the
//! cascade fill one file of another format.

mod cascade;
mod distributed;
mod dry_run;
mod export;
mod job;
mod live;
mod local;
mod many_jobs;
mod options;
mod plan;
mod preprocess;
mod resources;
mod resume;
mod run;
mod summary;
#[cfg(test)]
mod tests;

pub use distributed::{Block, BlockTasks, DistributedJob, Fragment, Outcome, Schedule, Task, TaskId, Worker};
pub use dry_run::Plan;
pub(crate) use export::ExportJob;
pub use job::Job;
pub(crate) use live::repair_live_image;
pub use live::{LiveImage, LiveOptions, Mosaic};
pub(crate) use many_jobs::{SMALL_BYTES, jobs_at_once, plan_each, run_each};
pub use options::{
    Children, EncodingOptions, Factors, LevelOptions, MetadataOptions, Options, PyramidOptions, Resume,
    Shards, WriteOptions,
};
pub(crate) use plan::{
    apply_metadata_options, describe_source, documents_of, label_axis_names, rescaled_tables,
    with_metadata_options,
};
pub(crate) use preprocess::Preprocess;
pub(crate) use resume::{FinishedLevel, history_in, is_applied};
pub use summary::Summary;

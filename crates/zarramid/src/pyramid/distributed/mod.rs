//! The distributed driver: a job as tasks that an outside scheduler runs, on one machine or many.
//!
//! Each block of the source has a task. It runs a cascade, stores the files that the block covers, and passes
//! the rest to other tasks in [`Fragment`]s: borders, downsampled pixels, and encoded chunks of shared
//! shards.
//!
//! `job` plans, begins and commits the write, and [`DistributedJob`] shows how to drive it. `routes` decides
//! which task owns each cell and shard, `tasks` lists the tasks, and `worker` runs one. Where all run in one process,
//! `in_process` passes the fragments on by itself.

mod block_checksum;
mod blocks;
mod fragment;
mod in_process;
mod job;
mod output_state;
mod routes;
mod tasks;
#[cfg(test)]
mod tests;
mod worker;

pub use blocks::Block;
pub use fragment::Fragment;
pub use in_process::BlockTasks;
pub use job::{DistributedJob, Schedule};
pub use tasks::{Task, TaskId};
pub use worker::{Outcome, Worker};

//! The graph driver: a job as tasks that someone else schedules, on one machine or many.
//!
//! There is a task for each block of the source. It runs a cascade, stores the files that it covers
//! whole, and hands on the rest in [`Fragment`]s: borders, reduced pixels, and encoded chunks of shared
//! shards. Further tasks gather those. This serves the Python package, and is not a stable interface.

mod block_checksum;
mod blocks;
mod fragment;
mod job;
mod output_state;
mod routes;
mod tasks;
#[cfg(test)]
mod tests;
mod worker;

pub use blocks::Block;
pub use fragment::Fragment;
pub use job::{DistributedJob, Schedule};
pub use tasks::{Task, TaskId};
pub use worker::{Outcome, Worker};

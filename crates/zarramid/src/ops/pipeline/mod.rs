//! Reads a chain of steps so that each block of each step is computed once.
//!
//! The `graph` lists the steps, and the `units` in which each of them is worth computing. On the engine's threads,
//! `demand` works out which parts of a unit will be asked for, and the `cache` holds those until they have been.
//! For an outside scheduler, `tasks` makes a task of each unit instead. Both leave waiting pixels in a `store`.

mod cache;
mod demand;
mod graph;
mod store;
mod tasks;
#[cfg(test)]
mod tests;
mod units;

pub(crate) use cache::PipelinePass;
pub(crate) use demand::Wanted;
pub(crate) use graph::{costs_at_most, share_blocks};
pub(crate) use store::PixelStore;
pub use tasks::{Parcel, PipelineTask, PipelineTasks};

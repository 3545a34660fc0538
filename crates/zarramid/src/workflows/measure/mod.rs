//! Measures the objects of a label image, in one pass over it and its image.
//!
//! A [`MeasureJob`] is the `job`, whose `input` is the labels and the pixels on one grid. The `pass` measures each chunk, and
//! merges the `parts` of objects. `columns` makes a table of those, and `extra` adds the results of users' functions.
//! On a cluster, each `task` does some of this.

mod columns;
mod extra;
mod input;
mod job;
mod parts;
mod pass;
mod task;

pub use extra::ObjectFunction;
pub use job::MeasureJob;
pub use task::{MeasureScheduler, MeasureTask};

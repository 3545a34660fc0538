//! Writing: options are resolved into a `plan`, the `pull` driver reads the source in a good order,
//! and the `cascade` turns what it reads into the files of every level.

mod cascade;
mod job;
mod options;
mod per_axis;
mod plan;
mod pull;
mod run;
#[cfg(test)]
mod tests;

pub use job::Job;
pub use options::{Children, Factors, Options, Shards};
pub use per_axis::PerAxis;
pub use run::Summary;

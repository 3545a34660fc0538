//! Writing: options are resolved into a `plan`, the `pull` driver reads the source in a good order,
//! and the `cascade` turns what it reads into the files of every level. The `graph` driver does the
//! same in tasks that someone else schedules, and `live` changes a stored image in place.

mod attributes;
mod batch;
mod cascade;
pub mod graph;
mod job;
mod live;
mod options;
mod per_axis;
mod plan;
mod pull;
mod resources;
mod resume;
mod run;
#[cfg(test)]
mod tests;

pub use attributes::update_attrs;
pub(crate) use batch::{Preview, look_at_each, run_each, side_by_side};
pub use job::Job;
pub(crate) use live::repair;
pub use live::{LiveImage, LiveOptions, Mosaic};
pub use options::{Children, Factors, Options, Resume, Shards};
pub use per_axis::PerAxis;
pub(crate) use plan::{Input, described};
pub(crate) use resume::{Finished, history_in};
pub(crate) use run::Prelude;
pub use run::Summary;

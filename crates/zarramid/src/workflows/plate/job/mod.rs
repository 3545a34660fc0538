//! [`PlateJob`]: `write` runs it in this process, and `scheduled` has the steps for an outside scheduler.

mod scheduled;
mod write;

pub use write::PlateJob;

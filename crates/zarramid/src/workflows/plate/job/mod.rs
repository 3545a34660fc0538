//! Writing a plate.

mod scheduled;
mod write;

pub use write::PlateJob;

//! Writes, corrects and segments screening plates.
//!
//! `job` writes each image with its own lock, journal and commit. `destination` lists a well in the plate
//! once all its images exist, so any number of processes can add wells, and a killed one loses none.

mod correct;
mod destination;
mod job;
mod segment;

pub use correct::correct_illumination;
pub use job::PlateJob;
pub use segment::segment_plate;

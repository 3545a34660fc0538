//! Screening plates: a group of rows, with a group for each well, which lists that well's images.
//!
//! Each image is a write of its own, with its own lock, journal and commit. The plate lists a well
//! once all its images are there, so any number of processes can add wells, and a kill loses none.

mod correct;
mod destination;
mod job;
mod segment;

pub use correct::correct_illumination;
pub use job::PlateJob;
pub use segment::segment_plate;

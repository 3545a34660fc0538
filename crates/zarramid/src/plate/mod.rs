//! Screening plates: a group of rows, with a group for each well, which lists that well's images.
//!
//! Each image is a write of its own, with its own lock, journal and commit. The plate lists a well
//! once all its images are there, so any number of processes can add wells, and a kill loses none.

mod correct;
mod destination;
mod handle;
mod job;
mod metadata;
mod segment;
mod source;
mod well;
mod yokogawa;

pub use correct::correct_illumination;
pub(crate) use destination::is_begun;
pub use handle::Plate;
pub use job::PlateJob;
pub use segment::segment_plate;
pub use source::{PlateSource, WellImage};
pub use well::Well;

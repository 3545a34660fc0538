//! The NGFF model of a screening plate.
//!
//! `Plate` is the public handle, `metadata` parses and writes the JSON, and `well` has the names of wells.

mod handle;
mod metadata;
mod well;

pub use handle::Plate;
pub(crate) use handle::{is_unfinished_plate, plate_attributes};
pub(crate) use metadata::{PlateLayout, WellImageEntry};
pub use well::Well;
pub(crate) use well::{MAX_POSITION, list_wells, pick_wells};

//! Measures the objects of a label image, one block at a time.
//!
//! `runs` finds where each object of a block lies. Its `geometry` and `intensity` are sums in `exact` numbers, so the
//! parts of an object add up to the same result however it is cut, and in any order.

mod exact;
mod geometry;
mod intensity;
mod runs;

pub(crate) use geometry::ObjectGeometry;
pub(crate) use intensity::{Intensity, IntensityKernel};
pub(crate) use runs::{BlockObjects, ObjectKey};

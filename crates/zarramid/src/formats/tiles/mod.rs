//! Images that are put together from tiles.

mod fields;

pub(crate) use fields::{Field, Fields, plane_number};

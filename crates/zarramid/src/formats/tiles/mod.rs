//! Images that are put together from tiles.

mod compositor;
mod fields;
mod well;
mod well_source;

pub(crate) use compositor::{TiledSource, Tiles, uncovered, visible_parts};
pub(crate) use fields::{Field, Fields, plane_number};
pub(crate) use well::{TileFile, WellCanvas, WellFiles};

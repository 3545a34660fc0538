//! Images that are assembled from tiles.
//!
//! The `compositor` decides which tile shows each pixel, for stacks and wells alike. `fields` has an image's
//! fields of view, `well` lists the files of a well, and `well_source` reads them as one image.

mod compositor;
mod fields;
mod well;
mod well_source;

pub(crate) use compositor::{TiledSource, Tiles, uncovered, visible_parts};
pub(crate) use fields::{Field, Fields, plane_number};
pub(crate) use well::{TileFile, WellCanvas, WellFiles};

//! Images that are assembled from tiles.
//!
//! The `compositor` decides which tile shows each pixel, for stacks and wells alike. `fields` has an image's
//! fields of view, `well` lists the files of a well, and `well_source` reads them as one image.
//! `index` finds the tiles of a mosaic, and `volumes` joins one array for each time point and channel.
//! `fused` joins whole images: `placement` finds their places, and `fused_tiles` reads and blends them.

mod compositor;
mod fields;
mod fused;
mod fused_tiles;
mod index;
mod placement;
mod volumes;
mod well;
mod well_source;

pub(crate) use compositor::{TiledSource, Tiles, uncovered, visible_parts};
pub(crate) use fields::{Field, Fields, plane_number};
pub use fused::{Blend, Fused};
pub(crate) use index::{TileIndex, listed_reads};
pub(crate) use placement::rescaled;
pub(crate) use volumes::Volumes;
pub(crate) use well::{TileFile, WellCanvas, WellFiles};

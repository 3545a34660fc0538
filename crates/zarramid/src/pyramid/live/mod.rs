//! The push driver: changing a stored image in place, as its pixels arrive.
//!
//! A write puts its `patch`es into level 0, and the `updater` makes what follows from them, in
//! a `pass` for each level. An `image` takes regions and frames, from many writers at once. A `mosaic`
//! has one writer, which buffers tiles for its `canvas`, and makes room for them with a `relink`.

mod buffers;
mod canvas;
mod chunk_reuse;
mod chunk_update;
mod image;
mod levels;
mod lifecycle;
mod metadata;
mod mosaic;
mod pass;
mod patch;
mod queue;
mod recovery;
mod relink;
mod replace;
mod settings;
mod state;
#[cfg(test)]
mod tests;
mod unflushed;
mod update;
mod updater;
mod windows;

pub use image::LiveImage;
pub use mosaic::Mosaic;
pub(crate) use recovery::repair_live_image;
pub use settings::LiveOptions;

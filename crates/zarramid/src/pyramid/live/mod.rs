//! The live driver: changes a stored image in place, as its pixels arrive.
//!
//! There are two handles. `image` takes regions and frames, from many writers at once. `mosaic` has one
//! writer: it collects tiles in a `queue` and stores them on its `canvas`, which grows through `relink`.
//!
//! Both turn pixels into `patch`es of level 0 for the `updater`, which runs one `pass` for each level. A pass
//! computes each chunk in `chunk_update`, and swaps the files in `replace`. The changed regions are logged
//! first, so that `recovery` can finish the work of a killed writer.

mod buffers;
mod canvas;
mod chunk_reuse;
mod chunk_update;
mod contrast;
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

pub use image::LiveImage;
pub use mosaic::Mosaic;
pub(crate) use recovery::repair_live_image;
pub use settings::LiveOptions;

//! The contents that `zarramid serve` and `zarramid view` send. The HTTP server is in the command-line crate.
//!
//! `folder` gives stored files unchanged. `scene` makes a Neuroglancer state, with a `volume` for each layer.

mod folder;
mod scene;
mod volume;

pub use folder::{ServedFile, ServedFolder};
pub use scene::Scene;

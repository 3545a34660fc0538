//! What `zarramid serve` and `zarramid view` hand out. It serves the command line, and is not a stable interface.

mod folder;
mod scene;
mod volume;

pub use folder::{ServedFile, ServedFolder};
pub use scene::Scene;

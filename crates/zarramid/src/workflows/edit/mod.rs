//! Changes what is stored about an image or a plate, without rewriting its pixels.
//!
//! `update` changes names, coordinates and channels, and `attributes` the user's own attributes. `remove` takes away
//! labels and tables. A `change` of one image is committed as a whole.

mod attributes;
mod change;
mod remove;
mod update;

pub use attributes::update_attrs;
pub use remove::{remove_labels, remove_table};
pub use update::update_metadata;

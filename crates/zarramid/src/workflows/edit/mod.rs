//! Changes what is stored about an image or a plate, without rewriting its pixels.
//!
//! `update` changes names, coordinates and channels, and `attributes` the user's own attributes. `remove` takes away
//! labels and tables, and `table` adds a table. A `change` of one image is committed as a whole.

mod attributes;
mod change;
mod remove;
mod table;
mod update;

pub use attributes::update_attrs;
pub use remove::{remove_labels, remove_table};
pub(crate) use table::TableDestination;
pub use table::write_table;
pub use update::update_metadata;

//! A [`Source`] describes an array, and its [`Reader`]s deliver the pixels in pieces.
//!
//! `traits` defines both, and `contract` has reads that check what a reader delivers. [`InMemory`] and
//! [`Transposed`] are sources that belong to no format. A [`Step`] is a source that reads others: `combined` merges what is
//! known about those, and an `excerpt` records which part of one it shows.

mod combined;
mod contract;
mod excerpt;
mod info;
mod memory;
mod metadata_file;
mod traits;
mod transposed;

pub(crate) use combined::Difference;
pub(crate) use contract::{contract_error, read_checked, read_region};
pub(crate) use excerpt::{AxisPart, Excerpt};
pub use info::SourceInfo;
pub use memory::InMemory;
pub(crate) use memory::Loaded;
pub(crate) use metadata_file::MetadataFile;
pub(crate) use traits::{AsStep, Granularity, Inputs, Reduction, Step, identity, leaves, step_methods};
pub use traits::{Reader, Receiver, Source};
pub(crate) use traits::{SharedSource, check_current};
pub(crate) use transposed::{Transposed, as_plane, stored_order};

//! A [`Source`] describes an array, and its [`Reader`]s deliver the pixels in pieces.
//!
//! `traits` defines both, and `contract` has reads that check what a reader delivers. [`InMemory`] and
//! [`Transposed`] are sources that belong to no format.

mod contract;
mod memory;
mod metadata_file;
mod shared_parts;
mod traits;
mod transposed;

pub(crate) use contract::{contract_error, read_checked, read_region};
pub use memory::InMemory;
pub(crate) use metadata_file::MetadataFile;
pub(crate) use shared_parts::{BlockKey, OpenStore, PartStore, SharedParts};
pub use traits::{Reader, Receiver, Source, SourceInfo};
pub(crate) use traits::{SharedSource, check_current};
pub(crate) use transposed::{Transposed, as_plane, stored_order};

//! Finds the datasets among files and in folders. The files of a set, or of a plate, are one dataset.
//!
//! `search` walks the folders and keeps track of which dataset has which file. `inspect` opens one path.

mod inspect;
mod search;

pub(crate) use inspect::{DatasetKind, DatasetOutline};
pub(crate) use search::{FoundDataset, discover};

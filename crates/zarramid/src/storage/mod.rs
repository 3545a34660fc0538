//! Where files live: a disk, a zip file, a bucket or a web server.
//!
//! A [`Location`] is a path in a store. Other folders use its methods and its [`Capabilities`], and never
//! ask what kind of store it is in. A [`Transaction`] replaces the contents of a node all at once.

mod address;
mod local;
mod location;
mod names;
mod read;
mod remote;
mod store;
mod transaction;
mod types;
mod write;
mod zip;

pub use address::Address;
#[cfg(test)]
pub(crate) use local::Faulty;
pub(crate) use local::{read_at, write_at};
pub(crate) use location::Location;
pub(crate) use names::{DOCUMENTS, PRIVATE_FOLDER, is_ignored};
pub(crate) use read::{OpenFile, in_pieces};
pub use remote::StorageOptions;
pub(crate) use remote::{PART_BYTES, UploadQueue};
pub(crate) use store::ReadStore;
pub(crate) use transaction::{
    BLOCK, BRIEF_WAIT, FileLock, LOG_PREFIX, LONG_WAIT, LockedDir, Move, PrivateDir, RunId, STALE, Swap,
    busy_error, overwrite_waiting, pause,
};
pub(crate) use types::{EntryKind, FileStamp, LockMode, ReadHint};
pub(crate) use write::{NewFile, replace_and_sync_later, sync_folders, sync_tree};
pub(crate) use zip::ZipFile;

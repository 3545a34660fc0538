//! File access on a disk, in a zip file, in a bucket or on a web server.
//!
//! Users give an [`Address`], which resolves to a [`Location`]: a path in a store. `local`, `zip` and
//! `remote` implement the traits in `store`, and `read` and `write` wrap those traits as methods of
//! `Location`. Other folders use these methods and the store's `Capabilities`, and never ask what kind of
//! store they have. `transaction` locks a node and replaces its contents atomically. A `snapshot` spares a slow
//! store the same question twice.

mod address;
mod local;
mod location;
mod lock_owner;
mod names;
mod part_file;
mod read;
mod remote;
mod snapshot;
mod store;
mod transaction;
mod types;
mod write;
mod zip;

pub use address::Address;
#[cfg(test)]
pub(crate) use local::Faulty;
pub(crate) use local::{EarlyFlush, SpillFile, SpillSlot, size_class};
pub(crate) use location::Location;
pub(crate) use names::{DOCUMENTS, PRIVATE_FOLDER, RECONSOLIDATE, is_ignored};
pub(crate) use part_file::PartFile;
pub(crate) use read::{OpenFile, PendingFile, read_in_pieces};
pub use remote::StorageOptions;
pub(crate) use remote::{PART_BYTES, UploadQueue, part_bytes};
pub(crate) use snapshot::Snapshot;
pub(crate) use store::ReadStore;
pub(crate) use transaction::{
    BLOCK_PREFIX, BRIEF_WAIT, FileLock, LOG_PREFIX, LONG_WAIT, LockedDir, Move, PrivateDir, RunId,
    STALE_PREFIX, Swap, Transaction, WRITER_PREFIX, WriterClaim, back_off, busy_error,
    interrupted_overwrite_error,
};
pub(crate) use types::{EntryKind, FileStamp, FileVersion, LockMode, ReadHint, is_surely_before};
pub(crate) use write::{NewFile, replace_and_sync_later, sync_folders, sync_tree};
pub(crate) use zip::ZipFile;

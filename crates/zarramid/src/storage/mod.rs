//! Where files live. [`Store`] is the little that the engine asks of a file system, and
//! [`Location`] is a path in one, whose errors name that path.

mod address;
mod distant;
mod file;
mod local;
mod location;
mod remote;
mod store;
mod zip;

pub use address::Address;
pub(crate) use file::{NewFile, OpenFile};
#[cfg(test)]
pub(crate) use local::Faulty;
pub(crate) use local::{flush, read_at, write_at};
pub(crate) use location::{Location, sync_folders};
pub use remote::StorageOptions;
pub(crate) use remote::{PART_BYTES, UploadQueue};
pub(crate) use store::{
    EntryKind, FileStamp, LockAttempt, LockGuard, LockMode, ReadHint, Store, is_left_by_desktop,
};

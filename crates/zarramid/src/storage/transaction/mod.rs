//! Locks, and replacing the contents of a node all at once.
//!
//! A writer locks the node's [`PrivateDir`], stages new files there, and records its intent. From then on any
//! process can finish the [`Transaction`].

mod copies;
mod file_lock;
mod interface;
mod private_dir;
mod renames;
mod select;

pub(crate) use file_lock::FileLock;
pub(crate) use interface::{Move, Swap};
pub(crate) use private_dir::{
    BLOCK, BRIEF_WAIT, LOG_PREFIX, LONG_WAIT, LockedDir, PrivateDir, RunId, STALE, busy_error,
    overwrite_waiting, pause,
};

//! Locks, and atomic replacement of a node's contents.
//!
//! A writer locks the node's [`PrivateDir`], stages new files there, and records its intent. From then on any
//! process can finish the commit. `interface` defines its steps, `renames` implements them for disks and
//! `copies` for buckets, and `select` chooses between the two. `writer_claim` keeps live writers apart where
//! there are no locks.

mod copies;
mod file_lock;
mod interface;
mod private_dir;
mod renames;
mod select;
mod writer_claim;

pub(crate) use file_lock::FileLock;
pub(crate) use interface::{Move, Swap, Transaction};
pub(crate) use private_dir::{
    BLOCK_PREFIX, BRIEF_WAIT, LOG_PREFIX, LONG_WAIT, LockedDir, PrivateDir, RunId, STALE_PREFIX, back_off,
    busy_error, interrupted_overwrite_error,
};
pub(crate) use writer_claim::{WRITER_PREFIX, WriterClaim};

//! Making a write take effect all at once, or not at all.
//!
//! A write keeps its private files in `.zarramid/` inside the node, and removes them when it is done.
//! `docs/reference/private-files.md` has their format.

mod existing_node;
mod intent;
mod journal;
mod node_write;
mod resume_log;
mod session;
mod staging;
mod write_state;

pub(crate) use existing_node::{ExistingNode, open_node};
pub(crate) use intent::{Intent, Listing};
pub(crate) use journal::{Journal, WriteIdentity, WrittenEntries};
pub(crate) use node_write::NodeWrite;
pub(crate) use resume_log::{Digest, FileSet, LogRecord, ResumeLog, read_log};
pub(crate) use session::{AbandonedLog, GroupLock, WriteSession, finish_pending_commit, is_committing};
pub(crate) use staging::StagingDir;
pub(crate) use write_state::WriteState;

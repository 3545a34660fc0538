//! Makes a write take effect atomically, and lets an interrupted write be resumed.
//!
//! A [`NodeWrite`] writes a whole node: it takes the lock, records a [`Journal`], logs finished files in a
//! [`ResumeLog`], and commits by recording and carrying out an [`Intent`]. A [`WriteSession`] changes an
//! image in place instead. [`ExistingNode`] and [`WriteState`] tell what earlier writes have left.
//!
//! The private files are in `.zarramid/` inside the node. See `docs/reference/private-files.md`.

mod consolidation;
mod existing_node;
mod intent;
mod journal;
mod node_write;
mod resume_log;
mod session;
mod staging;
mod write_state;

pub(crate) use consolidation::Consolidation;
pub(crate) use existing_node::{ExistingNode, open_node};
pub(crate) use intent::{Intent, Listing};
pub(crate) use journal::{Journal, WriteIdentity, WrittenEntries};
pub(crate) use node_write::NodeWrite;
pub(crate) use resume_log::{Digest, FileSet, LogRecord, ResumeLog, read_log};
pub(crate) use session::{AbandonedLog, GroupLock, WriteSession, finish_pending_commit, is_committing};
pub(crate) use staging::StagingDir;
pub(crate) use write_state::WriteState;

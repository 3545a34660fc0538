//! Making a write take effect all at once, or not at all.
//!
//! A write keeps its private files in `.zarramid/` inside the node, and removes them when it is done.
//! `docs/safety.md` has their format.

mod contents;
mod copying;
mod intent;
mod journal;
mod leftover;
mod log;
mod occupant;
mod private;
mod session;
mod site;
mod transaction;

pub(crate) use contents::{Contents, Entry, check_complete, stored_files};
pub(crate) use intent::{Intent, Listing, Move, is_committing, settle};
pub(crate) use journal::{Journal, Work, Written};
pub(crate) use leftover::Leftover;
pub(crate) use log::{Digest, FileSet, Log, Record, read_log};
pub(crate) use occupant::{Occupant, open_node};
pub(crate) use private::{busy, overwrite_waiting};
pub(crate) use session::{Abandoned, GroupTurn, Session};
pub(crate) use site::{Site, Token};
pub(crate) use transaction::Transaction;

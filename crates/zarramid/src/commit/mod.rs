//! Making a write take effect all at once, or not at all.
//!
//! A write keeps its private files in `.zarramid/` inside the node, and removes them when it is done:
//!
//! | File | Holds |
//! |---|---|
//! | `lock` | Nothing; the writer has it locked. |
//! | `journal.json` | What is being written. |
//! | `run-<token>/` | Files that aren't whole yet. |
//! | `new/` | What is to be moved into the node: all metadata, and the pixels if they replace others. |
//! | `intent.json` | The decision to commit. Whoever finds it can finish the commit. |
//! | `old/` | What was moved out of the node. |

mod intent;
mod journal;
mod leftover;
mod occupant;
mod private;
mod site;
mod transaction;

pub(crate) use intent::{Intent, Listing, settle};
pub(crate) use journal::{Journal, Written};
pub(crate) use leftover::Leftover;
pub(crate) use occupant::{Occupant, open_node};
pub(crate) use site::{Site, Token};
pub(crate) use transaction::Transaction;

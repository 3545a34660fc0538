//! The [`Transaction`] trait and its arguments.

use serde::{Deserialize, Serialize};

use super::private_dir::PrivateDir;
use crate::base::Result;
use crate::storage::location::Location;

/// A file to keep, which is moved from a retired folder into `new/`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Move {
    /// The index of the folder in [`Swap::retire`].
    pub retiree: usize,
    /// The source path, relative to the retired folder.
    pub from: String,
    /// The destination path, relative to the node.
    pub to: String,
}

/// The old files that a transaction removes from a node before it publishes the staged files.
#[derive(Clone, Copy)]
pub(crate) struct Swap<'a> {
    /// The paths to remove, relative to the node and in order, starting with the metadata.
    pub retire: &'a [String],
    pub moves: &'a [Move],
    /// Whether each step must be on disk before the next.
    pub sync: bool,
}

/// Replaces files of a node with its staged files. Each step is safe to interrupt and repeat.
pub(crate) trait Transaction {
    /// Fails if the store doesn't permit the steps of a commit, which then couldn't be finished or undone.
    fn check(&self, _private: &PrivateDir, _workspace: &Location) -> Result<()> {
        Ok(())
    }

    /// Stores `intent`, which is the decision to commit.
    fn record(&self, private: &PrivateDir, swap: Swap, intent: &[u8], workspace: &Location) -> Result<()>;

    /// Removes the old files from the node, and returns the folder that holds the new files.
    fn retire_old(&self, private: &PrivateDir, swap: Swap) -> Result<Location>;

    /// Merges the folder `from` into `to`. Each node's metadata is published after the node's contents.
    fn publish(&self, from: &Location, to: &Location, sync: bool) -> Result<()>;

    /// Restores the old files after a failure. Returns false if it is too late for that.
    fn roll_back(&self, private: &PrivateDir, swap: Swap) -> Result<bool>;
}

//! The steps of a transaction, which each kind of store takes in its own way.

use serde::{Deserialize, Serialize};

use super::private_dir::PrivateDir;
use crate::base::Result;
use crate::storage::location::Location;

/// A file that goes from a retired folder into `new/`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Move {
    /// The folder's place in the list of what is retired.
    pub retiree: usize,
    /// Within that folder.
    pub from: String,
    /// Within the node.
    pub to: String,
}

/// What a transaction takes out of a node, before it puts the staged files in.
#[derive(Clone, Copy)]
pub(crate) struct Swap<'a> {
    /// The paths within the node to take out, in order, starting with the metadata.
    pub retire: &'a [String],
    pub moves: &'a [Move],
    /// Whether each step must be on disk before the next.
    pub sync: bool,
}

/// Replaces files of a node with those in its staging folder. Each step can be interrupted, and then repeated.
pub(crate) trait Transaction {
    /// Stores `intent`, which is the decision to commit.
    fn record(&self, private: &PrivateDir, swap: Swap, intent: &[u8], workspace: &Location) -> Result<()>;

    /// Takes the old files out, and returns the folder that holds the new ones.
    fn withdraw(&self, private: &PrivateDir, swap: Swap) -> Result<Location>;

    /// Merges the folder `from` into `to`. The metadata of each node arrives after all that is below it.
    fn publish(&self, from: &Location, to: &Location, sync: bool) -> Result<()>;

    /// Puts the old files back after a failure, and returns whether that was still possible.
    fn roll_back(&self, private: &PrivateDir, swap: Swap) -> Result<bool>;
}

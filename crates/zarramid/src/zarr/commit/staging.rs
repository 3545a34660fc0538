//! The folders in which one run of a write stores its files.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::base::{Error, ErrorKind, Result};
use crate::storage::{BLOCK_PREFIX, Location, PrivateDir, RunId};

/// The locations that a task needs to store files, from any process.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StagingDir {
    pub node: Location,
    /// Where pixels are written: the node itself, or `new/` if they replace stored pixels.
    pub target: Location,
    /// The folder for unfinished files. Once it is removed, this run can't store any more.
    pub workspace: Location,
}

impl StagingDir {
    pub fn new(node: &Location, run_id: RunId, is_staged: bool) -> Self {
        let private = PrivateDir::of(node);
        let target = if is_staged { private.staged() } else { node.clone() };
        Self { node: node.clone(), target, workspace: private.workspace(run_id) }
    }

    /// Returns the file that saves the user function's result for a block, for this run and for a resume.
    pub fn block_file(&self, number: usize) -> Location {
        self.workspace.join(&format!("{BLOCK_PREFIX}{number}"))
    }

    /// Returns the block files of all runs, by block number.
    pub fn kept_blocks(&self) -> Result<HashMap<usize, Vec<Location>>> {
        PrivateDir::of(&self.node).kept_blocks()
    }

    /// Checks that this process can see the run's workspace, and that the run is still active.
    pub fn check(&self) -> Result<()> {
        if self.workspace.is_marked()? {
            return Ok(());
        }
        let problem = "this process can't see the write that was started here. Either not all workers share \
                       this folder, or another write has taken over. Write to a disk or bucket that all \
                       workers can reach";
        Err(Error::new(ErrorKind::Io, problem).at(&self.node))
    }
}

//! Where one run of a write puts its files.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::base::{Error, ErrorKind, Result};
use crate::storage::{BLOCK, Location, PrivateDir, RunId};

/// All that a task needs in order to store files, in any process.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StagingDir {
    pub node: Location,
    /// The folder that stands for the node while its pixels are written.
    pub target: Location,
    /// Where files are until they are whole. Once it is removed, this run can store no more.
    pub workspace: Location,
}

impl StagingDir {
    pub fn new(node: &Location, token: RunId, is_staged: bool) -> Self {
        let private = PrivateDir::of(node);
        let target = if is_staged { private.staged() } else { node.clone() };
        Self { node: node.clone(), target, workspace: private.workspace(token) }
    }

    /// Where this run keeps what the user's function made of a block, for itself and for a resume.
    pub fn block_file(&self, number: usize) -> Location {
        self.workspace.join(&format!("{BLOCK}{number}"))
    }

    /// Those files of all runs, by block.
    pub fn kept_blocks(&self) -> Result<HashMap<usize, Vec<Location>>> {
        PrivateDir::of(&self.node).kept_blocks()
    }

    /// Fails unless this process sees the folder that the run began in, and the run is still on.
    pub fn check(&self) -> Result<()> {
        if self.workspace.is_marked()? {
            return Ok(());
        }
        let problem = "this process doesn't see the write that was begun there. Either not all workers share \
                       that folder, or another write has taken over. Write to a disk or bucket that all of them share";
        Err(Error::new(ErrorKind::Io, problem).at(&self.node))
    }
}

//! Where one run of a write puts its files.

use std::collections::HashMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::private::{BLOCK, PrivateDir};
use crate::base::{Error, ErrorKind, Result, random_u64};
use crate::storage::Location;

/// Tells one run of a write from any other.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RunId(u64);

impl RunId {
    pub fn new() -> Self {
        Self(random_u64())
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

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
        Err(Error::new(ErrorKind::Io, problem).about(&self.node))
    }
}

//! The outputs of a cascade: encoded chunks, and pixels for other cascades.

use crate::base::{Region, Result, View};

/// Receives encoded chunks.
pub(crate) trait ChunkSink: Sync {
    /// Returns false for a chunk that an interrupted write has already stored.
    fn wants(&self, level: usize, index: &[usize]) -> bool;

    /// Stores the chunk at `index` of a level. `encoded` is `None` if it holds only the fill value.
    fn store(&self, level: usize, index: &[usize], encoded: Option<&[u8]>) -> Result<()>;

    /// Logs the finished files, so that a resumed write can skip them.
    fn flush(&self) -> Result<()>;
}

/// Forwards the pixels of cells that another task's cascade completes.
pub(crate) trait Relay: Sync {
    /// Whether this cascade completes `cell`.
    fn owns_cell(&self, level: usize, cell: &Region) -> bool;

    /// Sends `part` of a cell to the task that owns the cell.
    fn send(&self, level: usize, cell: &Region, part: &Region, pixels: &View);
}

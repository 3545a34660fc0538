//! Where a cascade sends its chunks, and the pixels that another cascade completes.

use crate::base::{Region, Result, View};

/// Where encoded chunks go.
pub(crate) trait ChunkSink: Sync {
    /// False for a chunk that is stored already.
    fn wants(&self, level: usize, index: &[usize]) -> bool;

    /// Takes the chunk at `index` of a level: its stored bytes, or `None` if it holds only fill.
    fn store(&self, level: usize, index: &[usize], encoded: Option<&[u8]>) -> Result<()>;

    /// Records which files are finished, for a resume to find.
    fn flush(&self) -> Result<()>;
}

/// Takes the pixels of cells that another cascade is to complete.
pub(crate) trait Relay: Sync {
    fn is_own(&self, level: usize, cell: &Region) -> bool;

    /// Takes `part` of a cell that is not this cascade's own, as a plain view.
    fn take(&self, level: usize, cell: &Region, part: &Region, pixels: &View);
}

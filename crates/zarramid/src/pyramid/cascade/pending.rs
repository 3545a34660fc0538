//! The incomplete cells of one level.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::memory::{Memory, Parked};
use crate::base::{Dims, Region, Result, View};

#[derive(Default)]
struct PartialCell<'a> {
    pixels: Option<Parked<'a>>,
    pixel_count: usize,
    stored: Vec<Region>,
}

/// A complete cell that was assembled from parts.
pub(super) struct AssembledCell<'a> {
    pub pixels: Parked<'a>,
    /// The indices of the cell's chunks that are already stored.
    pub stored: Vec<Region>,
}

pub(super) struct PendingCells<'a> {
    /// Keyed by first pixel. Each cell has its own lock, so threads can fill different cells at once.
    cells: Mutex<HashMap<Dims, Arc<Mutex<PartialCell<'a>>>>>,
    memory: &'a Memory,
}

impl<'a> PendingCells<'a> {
    pub fn new(memory: &'a Memory) -> Self {
        Self { cells: Mutex::default(), memory }
    }

    /// Adds `part` of `cell`, and returns the cell if it is now complete. `stored` gives the indices of the
    /// chunks in `part` that are already stored.
    pub fn add(
        &self,
        cell: &Region,
        part: &Region,
        pixels: &View,
        stored: Option<Region>,
    ) -> Result<Option<AssembledCell<'a>>> {
        let partial = self.cells.lock().entry(cell.start.clone()).or_default().clone();
        let mut partial = partial.lock();
        let mut whole = match partial.pixels.take() {
            Some(whole) => whole,
            None => self.memory.park(cell.volume() * pixels.dtype().size())?,
        };
        whole.paste(&cell.shape, &part.relative_to(cell), pixels)?;
        partial.pixel_count += part.volume();
        partial.stored.extend(stored);
        if partial.pixel_count < cell.volume() {
            partial.pixels = Some(whole);
            return Ok(None);
        }
        self.cells.lock().remove(&cell.start);
        Ok(Some(AssembledCell { pixels: whole, stored: std::mem::take(&mut partial.stored) }))
    }

    pub fn is_empty(&self) -> bool {
        self.cells.lock().is_empty()
    }
}

//! The incomplete cells of one level.

use std::collections::HashMap;
use std::sync::Arc;

use super::memory::{Memory, Parked};
use crate::base::{Dims, Region, Result, TimedMutex, View};

#[derive(Default)]
struct PartialCell<'a> {
    pixels: Option<Parked<'a>>,
    /// The first parts, each packed on its own, while the cell has no buffer yet.
    slivers: Vec<(Region, Parked<'a>)>,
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
    cells: TimedMutex<HashMap<Dims, Arc<TimedMutex<PartialCell<'a>>>>>,
    memory: &'a Memory,
    /// Whether tiles reach into cells long before their turn. Such a cell gets its buffer once it is half full.
    has_seams: bool,
}

impl<'a> PendingCells<'a> {
    pub fn new(memory: &'a Memory, has_seams: bool) -> Self {
        Self { cells: TimedMutex::default(), memory, has_seams }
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
        let dtype = pixels.dtype();
        partial.pixel_count += part.volume();
        partial.stored.extend(stored);
        if self.has_seams && partial.pixel_count < cell.volume() / 2 {
            let mut sliver = self.memory.park(part.volume() * dtype.size())?;
            sliver.paste(&part.shape, &Region::whole(&part.shape), pixels)?;
            partial.slivers.push((part.clone(), sliver));
            return Ok(None);
        }
        let mut whole = match partial.pixels.take() {
            Some(whole) => whole,
            None => self.memory.park(cell.volume() * dtype.size())?,
        };
        for (part, sliver) in partial.slivers.drain(..) {
            let sliver = sliver.load()?;
            whole.paste(&cell.shape, &part.relative_to(cell), &View::dense(&sliver, dtype, &part.shape))?;
            sliver.free();
        }
        whole.paste(&cell.shape, &part.relative_to(cell), pixels)?;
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

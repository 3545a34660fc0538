//! The cells of one level that have some of their pixels.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::memory::{Memory, Parked};
use crate::base::{Dims, Region, Result, View};

#[derive(Default)]
struct Partial<'a> {
    pixels: Option<Parked<'a>>,
    arrived: usize,
    stored: Vec<Region>,
}

/// A cell that was put together from parts.
pub(super) struct Assembled<'a> {
    pub pixels: Parked<'a>,
    /// The indices of its chunks that are stored already.
    pub stored: Vec<Region>,
}

pub(super) struct Pending<'a> {
    /// By the cell's first pixel. Each has its own lock, so threads copy into different cells at once.
    cells: Mutex<HashMap<Dims, Arc<Mutex<Partial<'a>>>>>,
    memory: &'a Memory,
}

impl<'a> Pending<'a> {
    pub fn new(memory: &'a Memory) -> Self {
        Self { cells: Mutex::default(), memory }
    }

    /// Adds `part` of `cell`, of which the chunks `stored` are stored, and returns the cell if that completes it.
    pub fn add(
        &self,
        cell: &Region,
        part: &Region,
        pixels: &View,
        stored: Option<Region>,
    ) -> Result<Option<Assembled<'a>>> {
        let partial = self.cells.lock().entry(cell.start.clone()).or_default().clone();
        let mut partial = partial.lock();
        let mut whole = match partial.pixels.take() {
            Some(whole) => whole,
            None => self.memory.park(cell.volume() * pixels.dtype().size())?,
        };
        whole.paste(&cell.shape, &part.relative_to(cell), pixels)?;
        partial.arrived += part.volume();
        partial.stored.extend(stored);
        if partial.arrived < cell.volume() {
            partial.pixels = Some(whole);
            return Ok(None);
        }
        self.cells.lock().remove(&cell.start);
        Ok(Some(Assembled { pixels: whole, stored: std::mem::take(&mut partial.stored) }))
    }

    pub fn is_empty(&self) -> bool {
        self.cells.lock().is_empty()
    }
}

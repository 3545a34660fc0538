//! The cells of one level that have some of their pixels.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

use super::memory::{Memory, Parked};
use crate::error::Result;
use crate::grid::{Dims, Region};
use crate::pixel::View;

#[derive(Default)]
struct Partial<'a> {
    pixels: Option<Parked<'a>>,
    arrived: usize,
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

    /// Adds `part` of `cell`, and returns the cell's pixels if that completes it.
    pub fn add(&self, cell: &Region, part: &Region, pixels: &View) -> Result<Option<Parked<'a>>> {
        let partial = self.cells.lock().entry(cell.start.clone()).or_default().clone();
        let mut partial = partial.lock();
        let mut whole = match partial.pixels.take() {
            Some(whole) => whole,
            None => self.memory.park(cell.volume() * pixels.dtype().size())?,
        };
        whole.paste(&cell.shape, &part.relative_to(cell), pixels)?;
        partial.arrived += part.volume();
        if partial.arrived < cell.volume() {
            partial.pixels = Some(whole);
            return Ok(None);
        }
        self.cells.lock().remove(&cell.start);
        Ok(Some(whole))
    }

    pub fn is_empty(&self) -> bool {
        self.cells.lock().is_empty()
    }
}

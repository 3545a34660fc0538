//! The cascade: takes pixels for any region of a level, in any order, and makes all that follows from them.
//!
//! A level is processed in *cells*: whole chunks that are also whole windows. When a cell is
//! complete, its chunks are encoded and stored, and it is reduced into the next level while it is
//! still in cache. A cell that arrives in one piece is processed where it lies, without a copy.

mod files;
mod memory;
mod pending;
mod sample;
mod spill;

use parking_lot::Mutex;
use rayon::prelude::*;

use super::plan::{Level, Pyramid};
use crate::codec::Encoder;
use crate::error::Result;
use crate::grid::{Dims, Grid, Region, volume};
use crate::pixel::{View, ViewMut};
use crate::reduce::reduce;
use crate::runtime::Crew;
use crate::simd::Vectors;
pub(super) use files::Files;
pub(super) use memory::Memory;
use memory::{Lease, Parked};
use pending::Pending;
pub(super) use sample::Sample;

/// Cells that become complete together are shared among threads if they hold more than this.
const WORTH_SHARING: usize = 32 << 20;

/// Where encoded chunks go.
pub(super) trait ChunkSink: Sync {
    /// Takes the chunk at `index` of a level: its stored bytes, or `None` if it holds only fill.
    fn store(&self, level: usize, index: &[usize], encoded: Option<&[u8]>) -> Result<()>;
}

/// What a cascade works with.
#[derive(Clone, Copy)]
pub(super) struct Tools<'a> {
    pub sink: &'a dyn ChunkSink,
    pub sample: Option<&'a Sample>,
    pub memory: &'a Memory,
    pub crew: &'a Crew,
    pub vectors: Vectors,
}

pub(super) struct Cascade<'a> {
    pyramid: &'a Pyramid,
    /// For each level, its cells and those that have begun to arrive.
    stages: Vec<(Grid, Pending<'a>)>,
    encoders: Mutex<Vec<Encoder>>,
    tools: Tools<'a>,
}

/// A complete cell.
enum Ready<'a, 'v> {
    Lent(View<'v>),
    Assembled(Parked<'a>),
}

impl<'a> Cascade<'a> {
    pub fn new(pyramid: &'a Pyramid, tools: Tools<'a>) -> Self {
        let stages = pyramid.levels.iter().map(|level| (level.cells(), Pending::new(tools.memory))).collect();
        Self { pyramid, stages, encoders: Mutex::default(), tools }
    }

    /// The most memory that one thread works with at a time, apart from what waits in [`Memory`].
    pub fn working_memory(pyramid: &Pyramid) -> usize {
        let cell = |level: &Level| volume(&level.cells().cell).saturating_mul(level.layout.dtype.size());
        let chunk = |level: &Level| level.layout.chunk_bytes();
        let encoding = |level: &Level| chunk(level) + Encoder::memory(level.layout.codec, chunk(level));
        let largest = |size: &dyn Fn(&Level) -> usize| pyramid.levels.iter().map(size).max().unwrap_or(0);
        largest(&cell).saturating_mul(2).saturating_add(largest(&encoding))
    }

    /// Takes `region` of `level`. Each pixel must come exactly once.
    pub fn put(&self, level: usize, region: &Region, pixels: &View) -> Result<()> {
        let (cells, pending) = &self.stages[level];
        let mut ready = Vec::new();
        for index in cells.touching(region).indices() {
            self.tools.crew.check()?;
            let cell = cells.region(&index);
            let part = cell.intersect(region);
            let pixels = pixels.part(&part.relative_to(region));
            if part == cell {
                ready.push((cell, Ready::Lent(pixels)));
            } else if let Some(whole) = pending.add(&cell, &part, &pixels)? {
                ready.push((cell, Ready::Assembled(whole)));
            }
        }

        let bytes = ready.len() * volume(&cells.cell) * pixels.dtype().size();
        let finish = |(cell, ready)| self.finish(level, &cell, ready);
        match bytes > WORTH_SHARING && rayon::current_thread_index().is_some() {
            true => ready.into_par_iter().with_max_len(1).try_for_each(finish),
            false => ready.into_iter().try_for_each(finish),
        }
    }

    /// Stores a complete cell, and passes its reduction on.
    fn finish(&self, number: usize, cell: &Region, ready: Ready) -> Result<()> {
        let (level, Tools { memory, sample, vectors, .. }) = (&self.pyramid.levels[number], self.tools);
        let dtype = level.layout.dtype.numeric();
        let mut own: Option<Lease> = None;
        let pixels = match ready {
            Ready::Lent(pixels) if pixels.is_workable() => pixels,
            Ready::Lent(pixels) => pixels.copied_to(own.insert(memory.borrow(level.layout.bytes_of(cell)))),
            Ready::Assembled(whole) => View::dense(own.insert(whole.load()?), dtype, &cell.shape),
        };
        if level.is_written {
            self.store_chunks(number, cell, &pixels)?;
        }
        if let Some(sample) = sample.filter(|_| number == 0) {
            sample.add(cell, &pixels);
        }

        let Some(factors) = &level.factors else { return Ok(()) };
        let coarse = cell.coarsened(factors);
        let mut reduced = memory.borrow(level.layout.bytes_of(&coarse));
        reduce(&pixels, factors, self.pyramid.method, vectors, &mut reduced);
        drop(pixels);
        drop(own);
        self.put(number + 1, &coarse, &View::dense(&reduced, dtype, &coarse.shape))
    }

    fn store_chunks(&self, number: usize, cell: &Region, pixels: &View) -> Result<()> {
        let (layout, Tools { sink, memory, crew, vectors, .. }) =
            (&self.pyramid.levels[number].layout, self.tools);
        let chunks = layout.chunk_grid();
        let mut encoder = self.encoders.lock().pop().unwrap_or_else(|| Encoder::new(vectors));
        let mut store = |index: Dims| {
            crew.check()?;
            let chunk = pixels.part(&chunks.region(&index).relative_to(cell));
            if chunk.holds_only(layout.fill.bytes()) {
                return sink.store(number, &index, None);
            }
            let mut padded = None;
            let chunk = if *chunk.shape() == *layout.chunks {
                chunk
            } else {
                // A chunk at the edge is stored at full size, with fill beyond the array.
                let bytes = padded.insert(memory.borrow(layout.chunk_bytes()));
                let mut whole = ViewMut::dense(bytes, layout.dtype, &layout.chunks);
                whole.copy_from(&layout.fill.repeated(&layout.chunks));
                whole.part(&Region::whole(chunk.shape())).copy_from(&chunk);
                View::dense(bytes, chunk.dtype(), &layout.chunks)
            };
            sink.store(number, &index, Some(encoder.encode(&chunk, layout.codec, layout.shuffle)?))
        };
        chunks.touching(cell).indices().try_for_each(&mut store)?;
        self.encoders.lock().push(encoder);
        Ok(())
    }

    /// Whether no cell is still waiting for pixels.
    pub fn is_drained(&self) -> bool {
        self.stages.iter().all(|(_, pending)| pending.is_empty())
    }
}

//! The cascade: takes pixels of level 0 in any order, and turns them into the chunks of every level.
//!
//! A level is processed in *cells*: boxes that are both whole chunks and whole downsampling windows. A
//! complete cell is encoded, stored, and reduced into the next level while it is still in cache. A cell that
//! arrives in one piece is processed without a copy.
//!
//! Incomplete cells wait in `pending`, in buffers from `memory` or, beyond the budget, in a spill file.
//! Encoded chunks go to a `sink`, which `files` implements. `sample` collects pixels for the contrast
//! windows.

mod files;
mod memory;
mod pending;
mod sample;
mod sink;

use rayon::prelude::*;

use super::plan::{Level, Pyramid};
use crate::base::{Dims, Grid, Region, Result, Vectors, View, Workers, halved, volume};
use crate::kernels::{Encoder, IncrementalReduce};
use crate::zarr::ChunkWriter;
pub(crate) use files::{FileSink, FileTarget, Totals};
use memory::PooledBuffer;
pub(crate) use memory::{Memory, Parked};
use pending::{AssembledCell, PendingCells};
pub(crate) use sample::Sample;
pub(crate) use sink::{ChunkSink, Relay};

/// Cells that are completed together are processed in parallel if they hold more bytes than this.
const PARALLEL_BYTES: usize = 32 << 20;
/// A piece that is not in C order is transposed in parts of this size.
pub(super) const TRANSPOSE_BYTES: usize = 1 << 20;

/// The outputs and shared resources of a cascade.
#[derive(Clone, Copy)]
pub(super) struct CascadeContext<'a> {
    pub sink: &'a dyn ChunkSink,
    pub relay: Option<&'a dyn Relay>,
    pub sample: Option<&'a Sample>,
    pub memory: &'a Memory,
    pub workers: &'a Workers,
    pub vectors: Vectors,
    /// Whether the source is read in tiles that lie on no grid.
    pub has_seams: bool,
}

pub(super) struct Cascade<'a> {
    pyramid: &'a Pyramid,
    /// For each level, the grid of cells and the cells that are incomplete.
    levels: Vec<(Grid, PendingCells<'a>)>,
    context: CascadeContext<'a>,
}

enum CompleteCell<'a, 'v> {
    Borrowed(View<'v>),
    Assembled(AssembledCell<'a>),
}

impl<'a> Cascade<'a> {
    pub fn new(pyramid: &'a Pyramid, context: CascadeContext<'a>) -> Self {
        let pending = |number| PendingCells::new(context.memory, context.has_seams && number == 0);
        let levels =
            pyramid.levels.iter().zip(0..).map(|(level, number)| (level.cells(), pending(number))).collect();
        Self { pyramid, levels, context }
    }

    /// Returns the most bytes that one thread uses at a time, not counting those parked in [`Memory`].
    pub fn working_memory(pyramid: &Pyramid) -> usize {
        let cell = |level: &Level| volume(&level.cells().cell).saturating_mul(level.layout.dtype.size());
        let chunk = |level: &Level| level.layout.chunk_bytes();
        let encoding = |level: &Level| chunk(level) + Encoder::memory(level.layout.codec, chunk(level));
        let largest = |size: &dyn Fn(&Level) -> usize| pyramid.levels.iter().map(size).max().unwrap_or(0);
        largest(&cell).saturating_mul(2).saturating_add(largest(&encoding))
    }

    /// Adds `piece` of level 0. Each pixel must be fed exactly once.
    pub fn feed(&self, piece: &Region, pixels: &View) -> Result<()> {
        // If pixels are contiguous along an axis on which cells are thin, each cell would fetch the same
        // cache lines again. So they are transposed first, a cache-sized part at a time.
        let cell = &self.levels[0].0.cell;
        let is_across_cells = |&axis: &usize| axis + 1 < cell.len() && piece.shape[axis] > cell[axis];
        // In a distributed write, a shard's owner expects each chunk from the task whose piece covers it,
        // so pieces stay whole there.
        let may_split = self.context.relay.is_none() || self.pyramid.levels[0].layout.shards.is_none();
        let Some(fastest) = pixels.fastest_axis().filter(is_across_cells).filter(|_| may_split) else {
            return self.put(0, piece, pixels);
        };
        let (size, others) = (pixels.dtype().size(), (0..cell.len()).filter(|&axis| axis != fastest));
        let shape = halved(&piece.shape, others.chain([fastest]), TRANSPOSE_BYTES / size);
        let mut buffer = self.context.memory.borrow(volume(&shape) * size);
        Grid::new(&piece.shape, &shape).split(Region::whole(&piece.shape)).try_for_each(|part| {
            self.put(0, &part.placed_in(piece), &pixels.part(&part).copied_to(&mut buffer))
        })
    }

    /// Adds a `piece` of level 0 that holds only the fill value, by feeding the matching region `coarse` of
    /// `level`. On each finer level, the piece must be whole files.
    pub fn feed_fill(&self, piece: &Region, level: usize, coarse: &Region) -> Result<()> {
        let fill = self.pyramid.levels[0].layout.fill;
        if let Some(sample) = self.context.sample.filter(|_| level > 0) {
            sample.add(piece, &fill.repeated(&piece.shape));
        }
        self.put(level, coarse, &fill.repeated(&coarse.shape))
    }

    /// Adds pixels that another cascade sent through its [`Relay`].
    pub fn receive(&self, level: usize, part: &Region, pixels: &View) -> Result<()> {
        let (cells, pending) = &self.levels[level];
        let cell = cells.covered_by(&cells.touching(part));
        match pending.add(&cell, part, pixels, self.early_chunks(level, part))? {
            Some(whole) => self.finish(level, &cell, CompleteCell::Assembled(whole)),
            None => Ok(()),
        }
    }

    /// Returns the chunks to store as soon as `part` of a cell arrives, so that a kill can't lose them.
    fn early_chunks(&self, level: usize, part: &Region) -> Option<Region> {
        let first = &self.pyramid.levels[0];
        (level == 0 && first.is_written)
            .then(|| first.layout.chunk_grid().within(part))
            .filter(|at| !at.is_empty())
    }

    fn put(&self, level: usize, region: &Region, pixels: &View) -> Result<()> {
        let (cells, pending) = &self.levels[level];
        let mut ready = Vec::new();
        for index in cells.touching(region).indices() {
            self.context.workers.check()?;
            let cell = cells.region(&index);
            let part = cell.intersect(region);
            let mut copy = None;
            let pixels = pixels.part(&part.relative_to(region));
            if part == cell && self.context.relay.is_none_or(|relay| relay.owns_cell(level, &cell)) {
                ready.push((cell, CompleteCell::Borrowed(pixels)));
                continue;
            }
            let early = self.early_chunks(level, &part);
            let relay = self.context.relay.filter(|relay| !relay.owns_cell(level, &cell));
            let pixels = if early.is_some() || relay.is_some() {
                self.copy_if_needed(pixels, &mut copy)
            } else {
                pixels
            };
            if let Some(indices) = &early {
                self.store_chunks(level, indices.clone().indices(), &part, &pixels, None)?;
            }
            if let Some(relay) = relay {
                relay.send(level, &cell, &part, &pixels);
            } else if let Some(whole) = pending.add(&cell, &part, &pixels, early)? {
                ready.push((cell, CompleteCell::Assembled(whole)));
            }
        }

        let bytes = ready.len() * volume(&cells.cell) * pixels.dtype().size();
        let finish = |(cell, ready)| self.finish(level, &cell, ready);
        match bytes > PARALLEL_BYTES && rayon::current_thread_index().is_some() {
            true => ready.into_par_iter().with_max_len(1).try_for_each(finish),
            false => ready.into_iter().try_for_each(finish),
        }
    }

    /// Returns `pixels` unchanged if their layout suits the kernels, or else a dense copy held in `copy`.
    fn copy_if_needed<'v>(&self, pixels: View<'v>, copy: &'v mut Option<PooledBuffer<'a>>) -> View<'v> {
        match pixels.is_fast_in_place() {
            true => pixels,
            false => pixels.copied_to(
                copy.insert(self.context.memory.borrow(volume(pixels.shape()) * pixels.dtype().size())),
            ),
        }
    }

    /// Stores a complete cell, and feeds its downsampled pixels to the next level.
    fn finish(&self, number: usize, cell: &Region, ready: CompleteCell<'a, '_>) -> Result<()> {
        let (level, CascadeContext { memory, sample, vectors, .. }) =
            (&self.pyramid.levels[number], self.context);
        let dtype = level.layout.dtype.numeric();
        let mut buffer: Option<PooledBuffer> = None;
        let (pixels, stored) = match ready {
            CompleteCell::Borrowed(pixels) => (self.copy_if_needed(pixels, &mut buffer), Vec::new()),
            CompleteCell::Assembled(whole) => {
                (View::dense(buffer.insert(whole.pixels.load()?), dtype, &cell.shape), whole.stored)
            }
        };
        let coarse = level.factors.as_ref().map(|factors| cell.coarsened(factors));
        let mut reduced = coarse.as_ref().map(|coarse| memory.borrow(level.layout.bytes_of(coarse)));
        let mut reducing = level.factors.as_ref().zip(reduced.as_mut()).map(|(factors, reduced)| {
            IncrementalReduce::new(&pixels, factors, self.pyramid.method, vectors, reduced)
        });
        if level.is_written {
            let indices = level.layout.chunk_grid().touching(cell).indices();
            let unstored = indices.filter(|index| !stored.iter().any(|indices| indices.contains(index)));
            let reducer = reducing.as_mut().filter(|_| cell.shape == level.layout.chunks);
            self.store_chunks(number, unstored, cell, &pixels, reducer)?;
        }
        if let Some(sample) = sample.filter(|_| number == 0) {
            sample.add(cell, &pixels);
        }
        reducing.into_iter().for_each(IncrementalReduce::finish);

        let Some((coarse, reduced)) = coarse.zip(reduced) else { return Ok(()) };
        drop(pixels);
        drop(buffer);
        self.put(number + 1, &coarse, &View::dense(&reduced, dtype, &coarse.shape))
    }

    /// Stores the chunks at `indices`, which lie in `region`. If the region is one chunk, a `reducer` can
    /// downsample it in step with the encoder.
    fn store_chunks(
        &self,
        number: usize,
        indices: impl Iterator<Item = Dims>,
        region: &Region,
        pixels: &View,
        mut reducer: Option<&mut IncrementalReduce>,
    ) -> Result<()> {
        let (layout, CascadeContext { sink, memory, workers, vectors, .. }) =
            (&self.pyramid.levels[number].layout, self.context);
        let chunks = layout.chunk_grid();
        let mut writer = memory.writers.lock().pop().unwrap_or_else(|| ChunkWriter::new(vectors));
        let mut store = |index: Dims| {
            workers.check()?;
            let chunk = pixels.part(&chunks.region(&index).relative_to(region));
            let follow = &mut |bytes| reducer.iter_mut().for_each(|reducer| reducer.advance_to(bytes));
            sink.store(number, &index, writer.encode(layout.encoding(), &chunk, follow)?)
        };
        indices.filter(|index| sink.wants(number, index)).try_for_each(&mut store)?;
        memory.writers.lock().push(writer);
        Ok(())
    }

    /// Runs `step`, which feeds this cascade, and then logs the finished files even if the step failed.
    pub fn run_and_flush(&self, step: impl FnOnce() -> Result<()>) -> Result<()> {
        let result = step();
        result.and(self.context.sink.flush())
    }

    /// Whether no cell is still waiting for pixels.
    pub fn is_drained(&self) -> bool {
        self.levels.iter().all(|(_, pending)| pending.is_empty())
    }
}

//! The cascade: takes pixels for any region of a level, in any order, and makes all that follows from them.
//!
//! A level is processed in *cells*: whole chunks that are also whole windows. When a cell is
//! complete, its chunks are encoded and stored, and it is reduced into the next level while it is
//! still in cache. A cell that arrives in one piece is processed where it lies, without a copy.

mod files;
mod memory;
mod pending;
mod sample;
mod sink;
mod spill;

use rayon::prelude::*;

use super::plan::{Level, Pyramid};
use crate::base::{Dims, Grid, Region, Result, Vectors, View, Workers, halved, volume};
use crate::kernels::{Encoder, Following};
use crate::zarr::ChunkWriter;
pub(crate) use files::{FileSink, FileTarget, Totals};
pub(crate) use memory::Memory;
use memory::PooledBuffer;
use pending::{Assembled, Pending};
pub(crate) use sample::Sample;
pub(crate) use sink::{ChunkSink, Relay};

/// Cells that become complete together are shared among threads if they hold more than this.
const WORTH_SHARING: usize = 32 << 20;
/// A transposed piece is put right in parts of this size.
pub(super) const TRANSPOSE_BYTES: usize = 1 << 20;

/// What a cascade works with.
#[derive(Clone, Copy)]
pub(super) struct Tools<'a> {
    pub sink: &'a dyn ChunkSink,
    pub relay: Option<&'a dyn Relay>,
    pub sample: Option<&'a Sample>,
    pub memory: &'a Memory,
    pub workers: &'a Workers,
    pub vectors: Vectors,
}

pub(super) struct Cascade<'a> {
    pyramid: &'a Pyramid,
    /// For each level, its cells and those that have begun to arrive.
    stages: Vec<(Grid, Pending<'a>)>,
    tools: Tools<'a>,
}

/// A complete cell.
enum Ready<'a, 'v> {
    Lent(View<'v>),
    Assembled(Assembled<'a>),
}

impl<'a> Cascade<'a> {
    pub fn new(pyramid: &'a Pyramid, tools: Tools<'a>) -> Self {
        let stages = pyramid.levels.iter().map(|level| (level.cells(), Pending::new(tools.memory))).collect();
        Self { pyramid, stages, tools }
    }

    /// The most memory that one thread works with at a time, apart from what waits in [`Memory`].
    pub fn working_memory(pyramid: &Pyramid) -> usize {
        let cell = |level: &Level| volume(&level.cells().cell).saturating_mul(level.layout.dtype.size());
        let chunk = |level: &Level| level.layout.chunk_bytes();
        let encoding = |level: &Level| chunk(level) + Encoder::memory(level.layout.codec, chunk(level));
        let largest = |size: &dyn Fn(&Level) -> usize| pyramid.levels.iter().map(size).max().unwrap_or(0);
        largest(&cell).saturating_mul(2).saturating_add(largest(&encoding))
    }

    /// Takes `piece` of level 0. Each pixel must come exactly once.
    pub fn feed(&self, piece: &Region, pixels: &View) -> Result<()> {
        // If pixels lie together along an axis on which cells are thin, each cell would fetch the same
        // cache lines again. So they are transposed first, a cache-sized part at a time.
        let cell = &self.stages[0].0.cell;
        let is_across_cells = |&axis: &usize| axis + 1 < cell.len() && piece.shape[axis] > cell[axis];
        // Parts would change which task encodes a chunk, and its shard's owner counts on that.
        let may_cut = self.tools.relay.is_none() || self.pyramid.levels[0].layout.shards.is_none();
        let Some(fastest) = pixels.fastest_axis().filter(is_across_cells).filter(|_| may_cut) else {
            return self.put(0, piece, pixels);
        };
        let (size, others) = (pixels.dtype().size(), (0..cell.len()).filter(|&axis| axis != fastest));
        let shape = halved(&piece.shape, others.chain([fastest]), TRANSPOSE_BYTES / size);
        let mut buffer = self.tools.memory.borrow(volume(&shape) * size);
        Grid::new(&piece.shape, &shape).split(Region::whole(&piece.shape)).try_for_each(|part| {
            self.put(0, &part.placed_in(piece), &pixels.part(&part).copied_to(&mut buffer))
        })
    }

    /// Takes a `piece` of level 0 that holds only fill. It is whole files down to `level`, where it is `coarse`.
    pub fn feed_fill(&self, piece: &Region, level: usize, coarse: &Region) -> Result<()> {
        let fill = self.pyramid.levels[0].layout.fill;
        if let Some(sample) = self.tools.sample.filter(|_| level > 0) {
            sample.add(piece, &fill.repeated(&piece.shape));
        }
        self.put(level, coarse, &fill.repeated(&coarse.shape))
    }

    /// Takes what another cascade's [`Relay`] took.
    pub fn receive(&self, level: usize, part: &Region, pixels: &View) -> Result<()> {
        let (cells, pending) = &self.stages[level];
        let cell = cells.covered_by(&cells.touching(part));
        match pending.add(&cell, part, pixels, self.early_chunks(level, part))? {
            Some(whole) => self.finish(level, &cell, Ready::Assembled(whole)),
            None => Ok(()),
        }
    }

    /// The chunks that are stored as soon as `part` of a cell arrives, so that no kill can lose them.
    fn early_chunks(&self, level: usize, part: &Region) -> Option<Region> {
        let first = &self.pyramid.levels[0];
        (level == 0 && first.is_written)
            .then(|| first.layout.chunk_grid().within(part))
            .filter(|at| !at.is_empty())
    }

    fn put(&self, level: usize, region: &Region, pixels: &View) -> Result<()> {
        let (cells, pending) = &self.stages[level];
        let mut ready = Vec::new();
        for index in cells.touching(region).indices() {
            self.tools.workers.check()?;
            let cell = cells.region(&index);
            let part = cell.intersect(region);
            let mut copy = None;
            let pixels = pixels.part(&part.relative_to(region));
            if part == cell && self.tools.relay.is_none_or(|relay| relay.is_own(level, &cell)) {
                ready.push((cell, Ready::Lent(pixels)));
                continue;
            }
            let early = self.early_chunks(level, &part);
            let relay = self.tools.relay.filter(|relay| !relay.is_own(level, &cell));
            let pixels =
                if early.is_some() || relay.is_some() { self.workable(pixels, &mut copy) } else { pixels };
            if let Some(indices) = &early {
                self.store_chunks(level, indices.clone().indices(), &part, &pixels, None)?;
            }
            if let Some(relay) = relay {
                relay.take(level, &cell, &part, &pixels);
            } else if let Some(whole) = pending.add(&cell, &part, &pixels, early)? {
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

    /// `pixels` as the kernels need them: where they lie, or else in `copy`.
    fn workable<'v>(&self, pixels: View<'v>, copy: &'v mut Option<PooledBuffer<'a>>) -> View<'v> {
        match pixels.is_workable() {
            true => pixels,
            false => pixels.copied_to(
                copy.insert(self.tools.memory.borrow(volume(pixels.shape()) * pixels.dtype().size())),
            ),
        }
    }

    /// Stores a complete cell, and passes its reduction on.
    fn finish(&self, number: usize, cell: &Region, ready: Ready<'a, '_>) -> Result<()> {
        let (level, Tools { memory, sample, vectors, .. }) = (&self.pyramid.levels[number], self.tools);
        let dtype = level.layout.dtype.numeric();
        let mut own: Option<PooledBuffer> = None;
        let (pixels, stored) = match ready {
            Ready::Lent(pixels) => (self.workable(pixels, &mut own), Vec::new()),
            Ready::Assembled(whole) => {
                (View::dense(own.insert(whole.pixels.load()?), dtype, &cell.shape), whole.stored)
            }
        };
        let coarse = level.factors.as_ref().map(|factors| cell.coarsened(factors));
        let mut reduced = coarse.as_ref().map(|coarse| memory.borrow(level.layout.bytes_of(coarse)));
        let mut reducing = level.factors.as_ref().zip(reduced.as_mut()).map(|(factors, reduced)| {
            Following::new(&pixels, factors, self.pyramid.method, vectors, reduced)
        });
        if level.is_written {
            let indices = level.layout.chunk_grid().touching(cell).indices();
            let unstored = indices.filter(|index| !stored.iter().any(|indices| indices.contains(index)));
            let follower = reducing.as_mut().filter(|_| cell.shape == level.layout.chunks);
            self.store_chunks(number, unstored, cell, &pixels, follower)?;
        }
        if let Some(sample) = sample.filter(|_| number == 0) {
            sample.add(cell, &pixels);
        }
        reducing.into_iter().for_each(Following::finish);

        let Some((coarse, reduced)) = coarse.zip(reduced) else { return Ok(()) };
        drop(pixels);
        drop(own);
        self.put(number + 1, &coarse, &View::dense(&reduced, dtype, &coarse.shape))
    }

    /// Stores the chunks at `indices`, which lie in `region`. If that is one chunk, it may have a `follower`.
    fn store_chunks(
        &self,
        number: usize,
        indices: impl Iterator<Item = Dims>,
        region: &Region,
        pixels: &View,
        mut follower: Option<&mut Following>,
    ) -> Result<()> {
        let (layout, Tools { sink, memory, workers, vectors, .. }) =
            (&self.pyramid.levels[number].layout, self.tools);
        let chunks = layout.chunk_grid();
        let mut writer = memory.writers.lock().pop().unwrap_or_else(|| ChunkWriter::new(vectors));
        let mut store = |index: Dims| {
            workers.check()?;
            let chunk = pixels.part(&chunks.region(&index).relative_to(region));
            let follow = &mut |bytes| follower.iter_mut().for_each(|follower| follower.follow(bytes));
            sink.store(number, &index, writer.encode(layout.encoding(), &chunk, follow)?)
        };
        indices.filter(|index| sink.wants(number, index)).try_for_each(&mut store)?;
        memory.writers.lock().push(writer);
        Ok(())
    }

    /// Runs a step that feeds this cascade, and records what it has finished, even if it then fails.
    pub fn logging(&self, step: impl FnOnce() -> Result<()>) -> Result<()> {
        let result = step();
        result.and(self.tools.sink.flush())
    }

    /// Whether no cell is still waiting for pixels.
    pub fn is_drained(&self) -> bool {
        self.stages.iter().all(|(_, pending)| pending.is_empty())
    }
}

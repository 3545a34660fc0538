//! Computes a chunk's new pixels from its old ones, and from patches or the level above.

use twox_hash::XxHash3_64;

use super::buffers::{Buffers, ChunkId, Reductions, Scratch};
use super::patch::Patch;
use super::updater::Updater;
use crate::base::{Buffer, Grid, Region, Result, View, ViewMut, zip_with};
use crate::formats::uncovered;
use crate::kernels::{Decoder, reduced};
use crate::zarr::{ChunkReader, StoredArray};

/// Where a level's new pixels come from.
pub(super) enum UpdateInput<'a> {
    /// Patches of level 0. Where they overlap, the later one wins.
    Patches(&'a [Patch<'a>]),
    /// Disjoint regions to downsample from the level above, and that level's chunks that are already reduced.
    Above(Vec<Region>, Reductions),
}

/// An overlap of a patch or region (number `piece`) with a chunk. Files and chunks are numbered in C order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ChunkOverlap {
    pub file: usize,
    pub chunk: usize,
    pub piece: usize,
}

/// The pixels of a whole chunk, including any padding beyond the array's edge.
pub(super) enum ChunkPixels<'a> {
    /// One patch covers the whole chunk.
    Borrowed(View<'a>),
    Composed(Buffer),
}

impl ChunkPixels<'_> {
    /// Puts a stored chunk in the cache of `buffers`.
    pub fn cache(self, buffers: &Buffers, id: ChunkId) {
        if let Self::Composed(pixels) = self {
            buffers.cache(id, pixels);
        }
    }

    pub fn view(&self, array: &StoredArray) -> View<'_> {
        match self {
            Self::Borrowed(pixels) => pixels.clone(),
            Self::Composed(pixels) => View::dense(pixels, array.dtype.numeric(), &array.chunks),
        }
    }
}

/// One thread's readers and buffers for the chunks of one file. It reads each shard as it is on first use.
pub(super) struct ChunkUpdate<'a, 'k> {
    updater: &'a Updater<'a>,
    number: usize,
    array: &'a StoredArray,
    own: ChunkReader<'a, &'k mut Decoder>,
    above: ChunkReader<'a, &'k mut Decoder>,
    gathered: &'k mut Buffer,
    coarse: &'k mut Buffer,
}

impl<'a, 'k> ChunkUpdate<'a, 'k> {
    pub fn new(
        updater: &'a Updater<'a>,
        number: usize,
        Scratch { own, above, gathered, coarse }: &'k mut Scratch,
    ) -> Self {
        let (array, finer) =
            (&updater.levels.arrays[number], &updater.levels.arrays[number.saturating_sub(1)]);
        let (own, above) = (ChunkReader::with_decoder(array, own), ChunkReader::with_decoder(finer, above));
        Self { updater, number, array, own, above, gathered, coarse }
    }

    /// Returns the new pixels of the chunk that all `overlaps` are in.
    pub fn compose<'p>(
        &mut self,
        overlaps: &[ChunkOverlap],
        input: &UpdateInput<'p>,
    ) -> Result<ChunkPixels<'p>> {
        self.updater.workers.check()?;
        let (array, buffers) = (self.array, self.updater.buffers);
        let index = array.chunk_grid().cells().nth(overlaps[0].chunk);
        let whole = Region::new(&zip_with(&index, &array.chunks, |at, length| at * length), &array.chunks);
        let cached = buffers.take_cached((self.number, overlaps[0].chunk));
        if let (UpdateInput::Patches(patches), [.., last]) = (input, overlaps)
            && let Some(pixels) = patches[last.piece].covering(&whole).filter(View::is_fast_in_place)
        {
            buffers.for_chunks.give(cached);
            return Ok(ChunkPixels::Borrowed(pixels));
        }

        let mut pixels = cached.map_or_else(|| self.load(&index, overlaps, input), Ok)?;
        let mut target = ViewMut::dense(&mut pixels, array.dtype, &array.chunks);
        for overlap in overlaps {
            match input {
                UpdateInput::Patches(patches) => patches[overlap.piece].copy_into(&whole, &mut target),
                UpdateInput::Above(regions, reductions) => {
                    let part = regions[overlap.piece].intersect(&whole);
                    self.reduce(&part, reductions, target.part(&part.relative_to(&whole)))?;
                }
            }
        }
        Ok(ChunkPixels::Composed(pixels))
    }

    /// Returns the current pixels of the chunk at `index`. It skips the read if `overlaps` replace them all.
    fn load(&mut self, index: &[usize], overlaps: &[ChunkOverlap], input: &UpdateInput) -> Result<Buffer> {
        let (array, mut region) = (self.array, self.array.chunk_grid().region(index));
        if self.updater.locks_files {
            // Frames may have been appended to the chunk since its length was read.
            region.shape[0] = array.chunks[0];
        }
        let is_covered = match input {
            UpdateInput::Patches(patches) => {
                let dense =
                    overlaps.iter().map(|overlap| &patches[overlap.piece]).filter(|patch| patch.is_dense());
                let (boxes, volume) =
                    (dense.map(|patch| &patch.region), |patch: &Region| patch.intersect(&region).volume());
                boxes.clone().map(volume).sum::<usize>() >= region.volume()
                    && uncovered(&region, boxes).is_empty()
            }
            UpdateInput::Above(regions, _) => {
                overlaps
                    .iter()
                    .map(|overlap| regions[overlap.piece].intersect(&region).volume())
                    .sum::<usize>()
                    == region.volume()
            }
        };
        let mut buffer = self.updater.buffers.for_chunks.take();
        match is_covered {
            true if region.shape == array.chunks => drop(buffer.reset(array.chunk_bytes())),
            true => drop(array.fill.repeated(&array.chunks).copied_to(&mut buffer)),
            false => drop(self.own.chunk(index)?.copied_to(&mut buffer)),
        }
        Ok(buffer)
    }

    /// Fills `target` with `region`, downsampled from the level above one cell at a time.
    fn reduce(&mut self, region: &Region, reductions: &Reductions, mut target: ViewMut) -> Result<()> {
        let Updater { levels, workers, locks_files, .. } = *self.updater;
        let (cells, factors) = (levels.cells(self.number - 1), &levels.downsampling.steps[self.number - 1]);
        let pieces =
            Grid::new(&self.array.shape, &zip_with(&cells.cell, factors, |cell, factor| cell / factor));
        for cell in pieces.touching(region).indices() {
            let all = pieces.region(&cell);
            let piece = all.intersect(region);
            let mut target = target.part(&piece.relative_to(region));
            if let Some((hash, pixels)) = reductions.chunks.get(&pieces.cells().position(&cell))
                && (!locks_files || self.above.encoded(&cell)?.map(XxHash3_64::oneshot) == *hash)
            {
                let pixels = View::dense(pixels, self.array.dtype.numeric(), &all.shape);
                target.copy_from(&pixels.part(&piece.relative_to(&all)));
            } else {
                let source =
                    self.above
                        .gather(&piece.refined(factors, &cells.shape), self.gathered, || workers.check())?;
                target.copy_from(&reduced(&source, factors, levels.downsampling.method, self.coarse));
            }
        }
        Ok(())
    }
}

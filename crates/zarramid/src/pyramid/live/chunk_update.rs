//! Putting a chunk's new pixels together: from its old ones, and from patches or the level above.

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
    /// The later wins.
    Patches(&'a [Patch<'a>]),
    /// These regions, which don't overlap, are reduced from the level above.
    Above(Vec<Region>, Reductions),
}

/// A patch or region that touches a chunk. Files and chunks go by their place in their grid.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Touch {
    pub file: usize,
    pub chunk: usize,
    pub piece: usize,
}

/// A whole chunk, with any part beyond the array's edge.
pub(super) enum ChunkPixels<'a> {
    /// One patch has them all.
    Lent(View<'a>),
    Composed(Buffer),
}

impl ChunkPixels<'_> {
    /// Leaves a chunk that has been stored to `buffers`.
    pub fn remember(self, buffers: &Buffers, id: ChunkId) {
        if let Self::Composed(pixels) = self {
            buffers.remember(id, pixels);
        }
    }

    pub fn view(&self, array: &StoredArray) -> View<'_> {
        match self {
            Self::Lent(pixels) => pixels.clone(),
            Self::Composed(pixels) => View::dense(pixels, array.dtype.numeric(), &array.chunks),
        }
    }
}

/// One thread's means to compose the chunks of one file. It reads shards as they are when it first needs them.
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

    /// The new pixels of the one chunk that `touches` touch.
    pub fn compose<'p>(&mut self, touches: &[Touch], input: &UpdateInput<'p>) -> Result<ChunkPixels<'p>> {
        self.updater.workers.check()?;
        let (array, buffers) = (self.array, self.updater.buffers);
        let index = array.chunk_grid().cells().nth(touches[0].chunk);
        let whole = Region::new(&zip_with(&index, &array.chunks, |at, length| at * length), &array.chunks);
        let recalled = buffers.recall((self.number, touches[0].chunk));
        if let (UpdateInput::Patches(patches), [.., last]) = (input, touches)
            && let Some(pixels) = patches[last.piece].covering(&whole).filter(View::is_workable)
        {
            buffers.for_chunks.give(recalled);
            return Ok(ChunkPixels::Lent(pixels));
        }

        let mut pixels = recalled.map_or_else(|| self.load(&index, touches, input), Ok)?;
        let mut target = ViewMut::dense(&mut pixels, array.dtype, &array.chunks);
        for touch in touches {
            match input {
                UpdateInput::Patches(patches) => patches[touch.piece].copy_into(&whole, &mut target),
                UpdateInput::Above(regions, known) => {
                    let part = regions[touch.piece].intersect(&whole);
                    self.reduce(&part, known, target.part(&part.relative_to(&whole)))?;
                }
            }
        }
        Ok(ChunkPixels::Composed(pixels))
    }

    /// What the chunk at `index` holds now, as far as `touches` leave any of that.
    fn load(&mut self, index: &[usize], touches: &[Touch], input: &UpdateInput) -> Result<Buffer> {
        let (array, mut region) = (self.array, self.array.chunk_grid().region(index));
        if self.updater.locks_files {
            // Frames may have been appended to the chunk since its length was read.
            region.shape[0] = array.chunks[0];
        }
        let is_covered = match input {
            UpdateInput::Patches(patches) => {
                let dense = touches.iter().map(|it| &patches[it.piece]).filter(|patch| patch.is_dense());
                let (places, volume) =
                    (dense.map(|patch| &patch.region), |place: &Region| place.intersect(&region).volume());
                places.clone().map(volume).sum::<usize>() >= region.volume()
                    && uncovered(&region, places).is_empty()
            }
            UpdateInput::Above(regions, _) => {
                touches.iter().map(|it| regions[it.piece].intersect(&region).volume()).sum::<usize>()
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

    /// Fills `target` with what the level above makes of `region`, one of its cells at a time.
    fn reduce(&mut self, region: &Region, known: &Reductions, mut target: ViewMut) -> Result<()> {
        let Updater { levels, workers, locks_files, .. } = *self.updater;
        let (cells, factors) = (levels.cells(self.number - 1), &levels.downsampling.steps[self.number - 1]);
        let pieces =
            Grid::new(&self.array.shape, &zip_with(&cells.cell, factors, |cell, factor| cell / factor));
        for cell in pieces.touching(region).indices() {
            let all = pieces.region(&cell);
            let piece = all.intersect(region);
            let mut target = target.part(&piece.relative_to(region));
            if let Some((hash, pixels)) = known.chunks.get(&pieces.cells().position(&cell))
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

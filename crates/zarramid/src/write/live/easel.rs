//! Putting a chunk's new pixels together: from its old ones, and from patches or the level above.

use twox_hash::XxHash3_64;

use super::painter::Painter;
use super::patch::Patch;
use super::studio::{Kit, Reductions};
use crate::codec::Decoder;
use crate::error::Result;
use crate::grid::{Grid, Region, zip_with};
use crate::pixel::{Buffer, View, ViewMut};
use crate::reduce::reduced;
use crate::zarr::{ChunkReader, StoredArray};

/// Where a level's new pixels come from.
pub(super) enum Paint<'a> {
    /// The later wins.
    Patches(&'a [Patch<'a>]),
    /// These regions, which don't overlap, are reduced from the level above.
    Above(&'a [Region], Reductions),
}

/// A patch or region that touches a chunk. Files and chunks go by their place in their grid.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Stroke {
    pub file: usize,
    pub chunk: usize,
    pub piece: usize,
}

/// A whole chunk, with any part beyond the array's edge.
pub(super) enum Pixels<'a> {
    /// One patch has them all.
    Lent(View<'a>),
    Composed(Buffer),
}

impl Pixels<'_> {
    pub fn view(&self, array: &StoredArray) -> View<'_> {
        match self {
            Self::Lent(pixels) => pixels.clone(),
            Self::Composed(pixels) => View::dense(pixels, array.dtype.numeric(), &array.chunks),
        }
    }
}

/// One thread's means to compose the chunks of one file. It reads shards as they are when it first needs them.
pub(super) struct Easel<'a, 'k> {
    painter: &'a Painter<'a>,
    number: usize,
    array: &'a StoredArray,
    own: ChunkReader<'a, &'k mut Decoder>,
    above: ChunkReader<'a, &'k mut Decoder>,
    gathered: &'k mut Buffer,
    coarse: &'k mut Buffer,
}

impl<'a, 'k> Easel<'a, 'k> {
    pub fn new(
        painter: &'a Painter<'a>,
        number: usize,
        Kit { own, above, gathered, coarse }: &'k mut Kit,
    ) -> Self {
        let (array, finer) =
            (&painter.levels.arrays[number], &painter.levels.arrays[number.saturating_sub(1)]);
        let (own, above) = (ChunkReader::with_decoder(array, own), ChunkReader::with_decoder(finer, above));
        Self { painter, number, array, own, above, gathered, coarse }
    }

    /// The new pixels of the one chunk that `strokes` touch.
    pub fn compose<'p>(&mut self, strokes: &[Stroke], paint: &Paint<'p>) -> Result<Pixels<'p>> {
        self.painter.crew.check()?;
        let (array, studio) = (self.array, self.painter.studio);
        let index = array.chunk_grid().cells().nth(strokes[0].chunk);
        let whole = Region::new(&zip_with(&index, &array.chunks, |at, length| at * length), &array.chunks);
        let recalled = studio.recall((self.number, strokes[0].chunk));
        if let (Paint::Patches(patches), [.., last]) = (paint, strokes)
            && let Some(pixels) = patches[last.piece].covering(&whole).filter(View::is_workable)
        {
            studio.for_chunks.give(recalled);
            return Ok(Pixels::Lent(pixels));
        }

        let mut pixels = recalled.map_or_else(|| self.load(&index, strokes, paint), Ok)?;
        let mut target = ViewMut::dense(&mut pixels, array.dtype, &array.chunks);
        for stroke in strokes {
            match paint {
                Paint::Patches(patches) => patches[stroke.piece].paint(&whole, &mut target),
                Paint::Above(regions, known) => {
                    let part = regions[stroke.piece].intersect(&whole);
                    self.reduce(&part, known, target.part(&part.relative_to(&whole)))?;
                }
            }
        }
        Ok(Pixels::Composed(pixels))
    }

    /// What the chunk at `index` holds now, as far as `strokes` leave any of that.
    fn load(&mut self, index: &[usize], strokes: &[Stroke], paint: &Paint) -> Result<Buffer> {
        let (array, mut region) = (self.array, self.array.chunk_grid().region(index));
        if self.painter.is_shared {
            // Frames may have been appended to the chunk since its length was read.
            region.shape[0] = array.chunks[0];
        }
        let is_covered = match paint {
            Paint::Patches(patches) => strokes.iter().any(|it| patches[it.piece].covering(&region).is_some()),
            Paint::Above(regions, _) => {
                strokes.iter().map(|it| regions[it.piece].intersect(&region).volume()).sum::<usize>()
                    == region.volume()
            }
        };
        let mut buffer = self.painter.studio.for_chunks.take();
        match is_covered {
            true if region.shape == array.chunks => drop(buffer.reset(array.chunk_bytes())),
            true => drop(array.fill.repeated(&array.chunks).copied_to(&mut buffer)),
            false => drop(self.own.chunk(index)?.copied_to(&mut buffer)),
        }
        Ok(buffer)
    }

    /// Fills `target` with what the level above makes of `region`, one of its cells at a time.
    fn reduce(&mut self, region: &Region, known: &Reductions, mut target: ViewMut) -> Result<()> {
        let Painter { levels, crew, is_shared, .. } = *self.painter;
        let (cells, factors) = (levels.cells(self.number - 1), &levels.marker.steps[self.number - 1]);
        let pieces =
            Grid::new(&self.array.shape, &zip_with(&cells.cell, factors, |cell, factor| cell / factor));
        for cell in pieces.touching(region).indices() {
            let all = pieces.region(&cell);
            let piece = all.intersect(region);
            let mut target = target.part(&piece.relative_to(region));
            if let Some((hash, pixels)) = known.chunks.get(&pieces.cells().position(&cell))
                && (!is_shared || self.above.encoded(&cell)?.map(XxHash3_64::oneshot) == *hash)
            {
                let pixels = View::dense(pixels, self.array.dtype.numeric(), &all.shape);
                target.copy_from(&pixels.part(&piece.relative_to(&all)));
            } else {
                let source =
                    self.above
                        .gather(&piece.refined(factors, &cells.shape), self.gathered, || crew.check())?;
                target.copy_from(&reduced(&source, factors, levels.marker.method, self.coarse));
            }
        }
        Ok(())
    }
}

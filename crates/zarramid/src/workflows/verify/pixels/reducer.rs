//! Computes what a level should hold, from the level above.

use crate::base::{Buffer, Dims, Grid, Region, Result, View, Workers, lcm, zip_with};
use crate::kernels::{Method, reduced};
use crate::workflows::verify::target::CheckTarget;
use crate::zarr::{ChunkReader, StoredArray};

/// Downsamples the level above, in pieces that each come from whole chunks and whole windows.
pub(super) struct Reducer<'a> {
    above: &'a StoredArray,
    factors: &'a [usize],
    method: Method,
    workers: &'a Workers,
    reader: ChunkReader<'a>,
    gathered: Buffer,
    reduced: Buffer,
}

impl<'a> Reducer<'a> {
    /// Returns the reducer for level `number`, or `None` if the level above isn't readable.
    pub fn for_level(target: &'a CheckTarget, number: usize, workers: &'a Workers) -> Option<Self> {
        let (downsampling, step) = (&target.pyramid.as_ref()?.downsampling, number.checked_sub(1)?);
        let (above, factors) = (target.level(step)?, downsampling.steps.get(step)?);
        let (reader, gathered, reduced) = (ChunkReader::new(above), Buffer::default(), Buffer::default());
        Some(Self { above, factors, method: downsampling.method, workers, reader, gathered, reduced })
    }

    pub fn pieces(&self, region: &Region) -> impl Iterator<Item = Region> + use<> {
        let shape = zip_with(&self.above.shape, self.factors, usize::div_ceil);
        let piece = zip_with(&self.above.chunks, self.factors, |chunk, factor| lcm(chunk, factor) / factor);
        Grid::new(&shape, &piece).split(region.clone())
    }

    /// The region of the level above that `region` is made from.
    pub fn source(&self, region: &Region) -> Region {
        region.refined(self.factors, &self.above.shape)
    }

    fn source_chunks(&self, region: &Region) -> impl Iterator<Item = Dims> + use<> {
        self.above.chunk_grid().touching(&self.source(region)).indices()
    }

    /// Whether any chunk that `region` is made from is known to be stored.
    pub fn has_input(&mut self, region: &Region) -> Result<bool> {
        for index in self.source_chunks(region) {
            self.workers.check()?;
            if matches!(self.reader.is_stored(&index), Ok(true)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Computes the pixels of `piece`. Returns `None` if a chunk above is unreadable, which its own check
    /// reports.
    pub fn expected_pixels(&mut self, piece: &Region) -> Result<Option<View<'_>>> {
        let Ok(input) = self.reader.gather(&self.source(piece), &mut self.gathered, || self.workers.check())
        else {
            return self.workers.check().map(|()| None);
        };
        Ok(Some(reduced(&input, self.factors, self.method, &mut self.reduced)))
    }
}

/// Whether two plain views of one shape hold the same bits.
pub(super) fn same_bits(a: &View, b: &View) -> bool {
    let row = a.shape().last().map_or(1, |&width| width.max(1)) * a.dtype().size();
    a.runs().flat_map(|run| run.chunks(row)).eq(b.runs().flat_map(|run| run.chunks(row)))
}

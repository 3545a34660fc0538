//! Finding chunks that level 0 has lost. Absence alone proves nothing, since chunks of fill aren't stored.

use super::reducer::same_bits;
use crate::base::{Dims, Grid, Region, Result, View, Workers, zip_with};
use crate::workflows::verify::findings::Findings;
use crate::workflows::verify::report::ProblemKind;
use crate::workflows::verify::target::{CheckTarget, Obstacle, RecordedPyramid};
use crate::zarr::{ChunkReader, StoredArray};

/// Uses a lower level to tell whether absent chunks of level 0 once held pixels.
pub(super) struct MissingChunks<'a> {
    pyramid: &'a RecordedPyramid,
    finest: &'a StoredArray,
    reader: ChunkReader<'a>,
    /// The region of level 0 behind each pixel of the lower level.
    windows: Grid,
    is_level_1: bool,
    findings: &'a Findings,
    workers: &'a Workers,
}

impl<'a> MissingChunks<'a> {
    /// Returns `None` except for the first two readable lower levels. The second helps if both lost a chunk.
    pub fn new(
        target: &'a CheckTarget,
        number: usize,
        findings: &'a Findings,
        workers: &'a Workers,
    ) -> Option<Self> {
        let (pyramid, finest) = (target.pyramid.as_ref()?, target.level(0)?);
        target.readable().skip(1).take(2).find(|&(nearest, _)| nearest == number)?;
        let steps = pyramid.downsampling.steps.iter().take(number).cloned();
        let totals = steps.reduce(|totals, step| zip_with(&totals, &step, usize::saturating_mul))?;
        let (reader, windows) = (ChunkReader::new(finest), Grid::new(&finest.shape, &totals));
        Some(Self { pyramid, finest, reader, windows, is_level_1: number == 1, findings, workers })
    }

    /// Reports lost files of level 0 for which `actual` has pixels in `piece`. Returns whether there are any.
    pub fn report_losses(&mut self, piece: &Region, actual: &View, expected: Option<&View>) -> Result<bool> {
        let (fill, whole) = (self.finest.fill, piece.relative_to(piece));
        let has_pixels = |part: &Region| !part.is_empty() && !actual.part(part).holds_only(fill.bytes());
        if !has_pixels(&whole) {
            return Ok(false);
        }
        let mut found = self.report_absent(piece, Grid::within, has_pixels)?;
        // A window that overlaps other chunks may get its value from those, so it only counts if it is wrong.
        if let Some(expected) = expected.filter(|_| self.is_level_1 && !found) {
            let is_wrong =
                |part: &Region| has_pixels(part) && !same_bits(&actual.part(part), &expected.part(part));
            found = self.report_absent(piece, Grid::touching, is_wrong)?;
        }
        Ok(found)
    }

    /// Reports each absent chunk under `piece` for whose `windows` the test `shows_loss` holds.
    fn report_absent(
        &mut self,
        piece: &Region,
        windows: fn(&Grid, &Region) -> Region,
        shows_loss: impl Fn(&Region) -> bool,
    ) -> Result<bool> {
        let (chunks, mut reported) = (self.finest.chunk_grid(), None::<Dims>);
        for index in chunks.touching(&self.windows.covered_by(piece)).indices() {
            self.workers.check()?;
            let chunk = chunks.region(&index);
            let part = windows(&self.windows, &chunk).intersect(piece);
            if !part.is_empty()
                && shows_loss(&part.relative_to(piece))
                && matches!(self.reader.is_stored(&index), Ok(false))
            {
                self.report(reported.insert(self.finest.file_grid().touching(&chunk).start));
            }
        }
        Ok(reported.is_some())
    }

    fn report(&self, file: &[usize]) {
        let file = self.finest.file(file);
        let lack =
            if matches!(file.exists(), Ok(true)) { "this file lacks chunks" } else { "this file is absent" };
        let message = format!(
            "{lack}, but a lower level shows pixels there. Either they were lost, or that level is stale. \
             Restore the file, or accept level 0 as it is with `zarramid verify IMAGE --accept-missing`"
        );
        self.findings.problem(&file, ProblemKind::Missing, message);
        self.pyramid.rebuild.request();
        self.pyramid.rebuild.forbid(Obstacle::LostPixels);
    }
}

//! Finding chunks that level 0 has lost. Absence alone proves nothing, since fill is never stored.

use super::reducer::same;
use crate::base::{Dims, Grid, Region, Result, View, Workers, zip_with};
use crate::workflows::verify::findings::Findings;
use crate::workflows::verify::report::ProblemKind;
use crate::workflows::verify::target::{CheckTarget, Obstacle, RecordedPyramid};
use crate::zarr::{ChunkReader, StoredArray};

/// Asks a lower level whether chunks that are absent from level 0 once held pixels.
pub(super) struct MissingChunks<'a> {
    pyramid: &'a RecordedPyramid,
    finest: &'a StoredArray,
    reader: ChunkReader<'a>,
    /// The pixels of level 0 that each of the lower level's stands for.
    windows: Grid,
    is_next: bool,
    findings: &'a Findings,
    workers: &'a Workers,
}

impl<'a> MissingChunks<'a> {
    /// Only the two nearest levels are asked: the second in case the first has gone too.
    pub fn at(
        subject: &'a CheckTarget,
        number: usize,
        findings: &'a Findings,
        workers: &'a Workers,
    ) -> Option<Self> {
        let (pyramid, finest) = (subject.pyramid.as_ref()?, subject.level(0)?);
        subject.readable().skip(1).take(2).find(|&(nearest, _)| nearest == number)?;
        let steps = pyramid.downsampling.steps.iter().take(number).cloned();
        let totals = steps.reduce(|totals, step| zip_with(&totals, &step, usize::saturating_mul))?;
        let (reader, windows) = (ChunkReader::new(finest), Grid::new(&finest.shape, &totals));
        Some(Self { pyramid, finest, reader, windows, is_next: number == 1, findings, workers })
    }

    /// Reports the files whose loss `actual`, the pixels of `piece`, points to, and says whether there are any.
    pub fn testify(&mut self, piece: &Region, actual: &View, expected: Option<&View>) -> Result<bool> {
        let (fill, whole) = (self.finest.fill, piece.relative_to(piece));
        let has_pixels = |part: &Region| !part.is_empty() && !actual.part(part).holds_only(fill.bytes());
        if !has_pixels(&whole) {
            return Ok(false);
        }
        let mut found = self.report_absent(piece, Grid::within, has_pixels)?;
        // A window that reaches into other chunks may owe its value to those, so it has to be wrong as well.
        if let Some(expected) = expected.filter(|_| self.is_next && !found) {
            let is_wrong =
                |part: &Region| has_pixels(part) && !same(&actual.part(part), &expected.part(part));
            found = self.report_absent(piece, Grid::touching, is_wrong)?;
        }
        Ok(found)
    }

    /// Reports each absent chunk under `piece` whose `windows` are `telling`.
    fn report_absent(
        &mut self,
        piece: &Region,
        windows: fn(&Grid, &Region) -> Region,
        telling: impl Fn(&Region) -> bool,
    ) -> Result<bool> {
        let (chunks, mut reported) = (self.finest.chunk_grid(), None::<Dims>);
        for index in chunks.touching(&self.windows.covered_by(piece)).indices() {
            self.workers.check()?;
            let chunk = chunks.region(&index);
            let part = windows(&self.windows, &chunk).intersect(piece);
            if !part.is_empty()
                && telling(&part.relative_to(piece))
                && matches!(self.reader.is_stored(&index), Ok(false))
            {
                self.report(reported.insert(self.finest.file_grid().touching(&chunk).start));
            }
        }
        Ok(reported.is_some())
    }

    fn report(&self, file: &[usize]) {
        let file = self.finest.file(file);
        let lack = if matches!(file.exists(), Ok(true)) { "it lacks chunks" } else { "it is absent" };
        let message = format!(
            "{lack}, yet a lower level shows pixels there. Either those were lost, or that level is stale. \
             Restore the file, or accept level 0 as it is with `zarramid verify IMAGE --accept-missing`"
        );
        self.findings.problem(&file, ProblemKind::Missing, message);
        self.pyramid.condition.needs_rebuild();
        self.pyramid.condition.forbid_rebuild(Obstacle::LostPixels);
    }
}

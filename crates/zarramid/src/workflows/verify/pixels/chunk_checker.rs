//! Checks one stored file, and reports at most one problem however many of its chunks are bad.

use super::comparison::Comparison;
use crate::base::{Error, Grid, Region, Result, Workers};
use crate::storage::EntryKind;
use crate::workflows::verify::findings::{Findings, is_damage};
use crate::workflows::verify::report::ProblemKind;
use crate::workflows::verify::target::{CheckTarget, Obstacle, bytes_of};
use crate::zarr::{ChunkReader, StoredArray};

/// Checks the stored files of one level, on one thread.
pub(super) struct ChunkChecker<'a> {
    level: LevelChecker<'a>,
    /// The next level and its factors. Its absent files aren't in any listing, so their sources look for
    /// them.
    below: Option<(LevelChecker<'a>, &'a [usize])>,
}

impl<'a> ChunkChecker<'a> {
    pub fn new(
        target: &'a CheckTarget,
        number: usize,
        array: &'a StoredArray,
        findings: &'a Findings,
        workers: &'a Workers,
    ) -> Self {
        let checker = |number, array| {
            let comparison = Comparison::new(target, number, array, findings, workers);
            LevelChecker {
                target,
                number,
                array,
                reader: ChunkReader::new(array),
                comparison,
                findings,
                workers,
            }
        };
        let factors = target.pyramid.as_ref().and_then(|pyramid| pyramid.downsampling.steps.get(number));
        let below = target.level(number + 1).map(|array| checker(number + 1, array));
        Self { level: checker(number, array), below: below.zip(factors.map(|factors| &factors[..])) }
    }

    pub fn check_file(&mut self, file: &[usize]) -> Result<()> {
        let (array, files) = (self.level.array, self.level.array.file_grid());
        let location = array.file(file);
        match location.kind() {
            Ok(Some(EntryKind::File)) => self.level.check_file(file, true)?,
            Ok(_) => self
                .level
                .report_failure(file, &Error::damaged(location, "this is a folder or a broken link")),
            Err(error) => self.level.report_failure(file, &error),
        }
        let Some((below, factors)) = &mut self.below else { return Ok(()) };
        let lower_files = below.array.file_grid();
        for lower in lower_files.touching(&files.region(file).coarsened(factors)).indices() {
            self.level.workers.check()?;
            let source = lower_files.region(&lower).refined(factors, &array.shape);
            // The survey has already reported missing files that the manifest lists.
            if !below.array.manifest_lists(&lower)
                && matches!(below.array.file(&lower).exists(), Ok(false))
                && is_first_stored(array, &files, file, &source)
            {
                below.check_file(&lower, false)?;
            }
        }
        Ok(())
    }
}

/// Whether no stored file in `region` comes before `file`.
fn is_first_stored(array: &StoredArray, files: &Grid, file: &[usize], region: &Region) -> bool {
    let mut earlier = files.touching(region).indices().take_while(|other| **other != *file);
    !earlier.any(|other| matches!(array.file(&other).exists(), Ok(true)))
}

struct LevelChecker<'a> {
    target: &'a CheckTarget,
    number: usize,
    array: &'a StoredArray,
    reader: ChunkReader<'a>,
    comparison: Comparison<'a>,
    findings: &'a Findings,
    workers: &'a Workers,
}

impl LevelChecker<'_> {
    fn check_file(&mut self, file: &[usize], is_stored: bool) -> Result<()> {
        let chunks = self.array.chunk_grid();
        let (mut failure, mut is_stale, mut has_gaps) = (None, false, false);
        for index in chunks.touching(&self.array.file_grid().region(file)).indices() {
            self.workers.check()?;
            let region = chunks.region(&index);
            self.workers.advance(if is_stored { bytes_of(self.array, &region) } else { 0 });
            match self.reader.stored(&index) {
                Ok(None) => has_gaps |= self.comparison.is_at_fault(&region, None)?,
                Ok(pixels) => {
                    self.findings.count_chunk();
                    is_stale |= self.comparison.is_at_fault(&region, pixels)?;
                }
                Err(error) => {
                    failure.get_or_insert(error);
                    // Other chunks of the shard may still reveal a loss, unless its index is damaged.
                    if self.reader.is_stored(&index).is_err() {
                        break;
                    }
                }
            }
        }
        match failure {
            Some(error) => self.report_failure(file, &error),
            None if is_stale => self.report_mismatch(file, ProblemKind::Stale, "its pixels don't match"),
            None if has_gaps && is_stored => {
                self.report_mismatch(file, ProblemKind::Missing, "it lacks chunks that have pixels in")
            }
            None if has_gaps => self.report_mismatch(
                file,
                ProblemKind::Missing,
                "this file is absent, but its region has pixels in",
            ),
            None => {}
        }
        Ok(())
    }

    fn report_failure(&self, file: &[usize], error: &Error) {
        self.findings.failure(&self.array.file(file), error);
        let Some(pyramid) = &self.target.pyramid else { return };
        match self.number {
            0 => pyramid.rebuild.forbid(Obstacle::DamagedPixels),
            _ if is_damage(error) => pyramid.rebuild.request(),
            _ => pyramid.rebuild.forbid(Obstacle::Unchecked),
        }
    }

    fn report_mismatch(&self, file: &[usize], kind: ProblemKind, symptom: &str) {
        let above = self.number.saturating_sub(1);
        let message = format!(
            "{symptom} level {above}. One of the two levels has changed without the other. \
             If level 0 is right, verify with repair"
        );
        self.findings.problem(&self.array.file(file), kind, message);
        self.target.pyramid.iter().for_each(|pyramid| pyramid.rebuild.request());
    }
}

//! The verdict on one file: at most one problem, however many of its chunks are bad.

use super::comparison::Comparison;
use crate::base::{Error, Grid, Region, Result, Workers};
use crate::storage::EntryKind;
use crate::workflows::verify::findings::{Findings, is_damage};
use crate::workflows::verify::report::ProblemKind;
use crate::workflows::verify::target::{CheckTarget, Obstacle, bytes_of};
use crate::zarr::{ChunkReader, StoredArray};

/// One thread's means to examine the stored files of one level.
pub(super) struct ChunkChecker<'a> {
    own: LevelReader<'a>,
    /// No listing shows a file that the next level lacks, so those that it is made from look for it.
    below: Option<(LevelReader<'a>, &'a [usize])>,
}

impl<'a> ChunkChecker<'a> {
    pub fn new(
        subject: &'a CheckTarget,
        number: usize,
        array: &'a StoredArray,
        findings: &'a Findings,
        workers: &'a Workers,
    ) -> Self {
        let level = |number, array| {
            let comparison = Comparison::new(subject, number, array, findings, workers);
            LevelReader {
                subject,
                number,
                array,
                reader: ChunkReader::new(array),
                comparison,
                findings,
                workers,
            }
        };
        let factors = subject.pyramid.as_ref().and_then(|pyramid| pyramid.downsampling.steps.get(number));
        let below = subject.level(number + 1).map(|array| level(number + 1, array));
        Self { own: level(number, array), below: below.zip(factors.map(|factors| &factors[..])) }
    }

    pub fn examine(&mut self, file: &[usize]) -> Result<()> {
        let (array, files) = (self.own.array, self.own.array.file_grid());
        let location = array.file(file);
        match location.kind() {
            Ok(Some(EntryKind::File)) => self.own.judge(file, true)?,
            Ok(_) => {
                self.own.report_failure(file, &Error::damaged(location, "it is a folder or a broken link"))
            }
            Err(error) => self.own.report_failure(file, &error),
        }
        let Some((below, factors)) = &mut self.below else { return Ok(()) };
        let lower_files = below.array.file_grid();
        for lower in lower_files.touching(&files.region(file).coarsened(factors)).indices() {
            self.own.workers.check()?;
            let source = lower_files.region(&lower).refined(factors, &array.shape);
            // The survey has reported those that the manifest lists.
            if !below.array.lists(&lower)
                && matches!(below.array.file(&lower).exists(), Ok(false))
                && is_first(array, &files, file, &source)
            {
                below.judge(&lower, false)?;
            }
        }
        Ok(())
    }
}

/// Whether no stored file in `region` comes before `file`.
fn is_first(array: &StoredArray, files: &Grid, file: &[usize], region: &Region) -> bool {
    let mut earlier = files.touching(region).indices().take_while(|other| **other != *file);
    !earlier.any(|other| matches!(array.file(&other).exists(), Ok(true)))
}

struct LevelReader<'a> {
    subject: &'a CheckTarget,
    number: usize,
    array: &'a StoredArray,
    reader: ChunkReader<'a>,
    comparison: Comparison<'a>,
    findings: &'a Findings,
    workers: &'a Workers,
}

impl LevelReader<'_> {
    fn judge(&mut self, file: &[usize], is_listed: bool) -> Result<()> {
        let chunks = self.array.chunk_grid();
        let (mut failure, mut is_stale, mut has_gaps) = (None, false, false);
        for index in chunks.touching(&self.array.file_grid().region(file)).indices() {
            self.workers.check()?;
            let region = chunks.region(&index);
            self.workers.advance(if is_listed { bytes_of(self.array, &region) } else { 0 });
            match self.reader.stored(&index) {
                Ok(None) => has_gaps |= self.comparison.is_at_fault(&region, None)?,
                Ok(pixels) => {
                    self.findings.count_chunk();
                    is_stale |= self.comparison.is_at_fault(&region, pixels)?;
                }
                Err(error) => {
                    failure.get_or_insert(error);
                    // The rest of a shard may still show a loss, unless its index is what failed.
                    if self.reader.is_stored(&index).is_err() {
                        break;
                    }
                }
            }
        }
        match failure {
            Some(error) => self.report_failure(file, &error),
            None if is_stale => {
                self.report_mismatch(file, ProblemKind::Stale, "its pixels don't follow from")
            }
            None if has_gaps && is_listed => {
                self.report_mismatch(file, ProblemKind::Missing, "it lacks chunks that have pixels in")
            }
            None if has_gaps => {
                self.report_mismatch(file, ProblemKind::Missing, "it is absent, yet has pixels in")
            }
            None => {}
        }
        Ok(())
    }

    fn report_failure(&self, file: &[usize], error: &Error) {
        self.findings.failure(&self.array.file(file), error);
        let Some(pyramid) = &self.subject.pyramid else { return };
        match self.number {
            0 => pyramid.condition.forbid_rebuild(Obstacle::DamagedPixels),
            _ if is_damage(error) => pyramid.condition.needs_rebuild(),
            _ => pyramid.condition.forbid_rebuild(Obstacle::Unread),
        }
    }

    fn report_mismatch(&self, file: &[usize], kind: ProblemKind, symptom: &str) {
        let above = self.number.saturating_sub(1);
        let message = format!(
            "{symptom} level {above}. One of the two levels has changed without the other. \
             If level 0 is right, verify with repair"
        );
        self.findings.problem(&self.array.file(file), kind, message);
        self.subject.pyramid.iter().for_each(|pyramid| pyramid.condition.needs_rebuild());
    }
}

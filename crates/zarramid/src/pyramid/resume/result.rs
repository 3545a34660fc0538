//! Checks that a finished image, whose metadata matches a job, also has that job's pixels.

use super::compare::{Coverage, FinishedLevel};
use super::fingerprint::{SourceFiles, SourceListings};
use super::sources::check_arrays_complete;
use crate::base::{BlockLengths, Error, ErrorKind, Result, Workers};
use crate::pyramid::job::Job;
use crate::pyramid::plan::{Level, Output, OutputSource, Planned, WritePlan};
use crate::storage::Location;
use crate::zarr::{
    ArrayLayout, ChunkReader, FileNumbers, Node, StoredArray, is_emptied, lost_file_error, stored_files,
};

/// The remedy for a computed source that can't be shown to be the same.
pub(super) const NAME_THE_JOB: &str =
    "If this is the same job and its results vary between runs, confirm that with resume=\"NAME\"";

/// Fails unless the destination holds the result of `job`. Returns whether that result is intact.
///
/// A result isn't intact if a power loss has emptied some files. Only the remaining files are then compared.
pub(crate) fn check_result(
    job: &Job,
    planned: &Planned,
    blocks: &[Option<BlockLengths>],
    workers: &Workers,
) -> Result<bool> {
    let (node, mut is_whole) = (job.stored_result()?, true);
    for (number, (output, feed)) in planned.plan.new_outputs().zip(&planned.feeds).enumerate() {
        let (finished, is_intact) = inspect_output(output, &node, workers)?;
        is_whole &= is_intact;
        let (info, is_named) = (feed.source.info(), job.options.job_name().is_some());
        check_arrays_complete(&*feed.source, &SourceListings::default(), workers)?;
        if info.is_computed && is_named {
            continue;
        }
        let times = source_times(feed, &finished.array, workers)?;
        if info.is_computed && times.is_some_and(SourceTimes::has_surely_changed) {
            return Err(mismatch_error(&node, &format!("was made before {} last changed", info.origin))
                .with_note(NAME_THE_JOB));
        }
        let coverage = match times {
            _ if info.is_computed => Coverage::TwoBlocks,
            Some(times) if times.may_have_changed() => Coverage::Whole,
            // A damaged result is about to be replaced, so make sure that it isn't another job's.
            _ if !is_intact => Coverage::Whole,
            _ => Coverage::Sample,
        };
        let difference = match job.preprocess {
            Some(preprocess) => preprocess.difference(&finished, workers),
            None => finished.difference(
                &*feed.source,
                feed.blocks(blocks.get(number)).as_ref(),
                coverage,
                workers,
            ),
        };
        if let Some(place) = difference? {
            let what = if info.is_computed { "this computation" } else { &info.origin };
            let error = mismatch_error(&node, &format!("its pixels at {place} are not those of {what}"));
            return Err(if info.is_computed { error.with_note(NAME_THE_JOB) } else { error });
        }
    }
    if is_whole && let Some(file) = outdated_copy(&planned.plan, &node, workers)? {
        return Err(mismatch_error(&node, &format!("has no up-to-date copy of {file}")));
    }
    Ok(is_whole)
}

/// The error for a finished write at `node` that isn't this job's result.
pub(super) fn mismatch_error(node: &Location, difference: &str) -> Error {
    let problem = format!(
        "the existing write is finished, but {difference}. Choose another path, or replace it with overwrite"
    );
    Error::new(ErrorKind::Exists, problem).at(node)
}

/// Returns a table or other file of the source that is missing or outdated in `node`, if any.
fn outdated_copy(plan: &WritePlan, node: &Location, workers: &Workers) -> Result<Option<Location>> {
    let others = plan.copies.iter().map(|(copy, version)| (copy, node.join(&copy.to), *version));
    let tables = plan.tables.iter().flat_map(|tables| tables.copies(node));
    let mut each =
        others.chain(tables).map(|(copy, place, version)| copy.outdated_in(&place, version, workers));
    each.find_map(Result::transpose).transpose()
}

/// Times in nanoseconds that tell whether a source changed after its result was written.
#[derive(Clone, Copy)]
struct SourceTimes {
    source_changed: u64,
    result_written: u64,
    uncertainty: u64,
}

impl SourceTimes {
    fn has_surely_changed(self) -> bool {
        self.source_changed > self.result_written + self.uncertainty
    }

    fn may_have_changed(self) -> bool {
        self.source_changed + self.uncertainty >= self.result_written
    }
}

fn source_times(feed: &OutputSource, result: &StoredArray, workers: &Workers) -> Result<Option<SourceTimes>> {
    let Some(files) = SourceFiles::of(feed.source.info()) else { return Ok(None) };
    let result_written = result.node.main_document().stamp()?.map_or(0, |stamp| stamp.modified);
    let uncertainty = files.time_error().max(result.node.location.capabilities().time_error);
    let source_changed = files.fingerprint(&[], workers)?.newest;
    Ok(Some(SourceTimes { source_changed, result_written, uncertainty }))
}

/// Returns level 0 of `output`, and whether the output has no emptied files. Fails if a file is missing.
fn inspect_output(output: &Output, node: &Location, workers: &Workers) -> Result<(FinishedLevel, bool)> {
    let mut is_intact = !is_emptied(&node.join(&output.path));
    let mut levels = Vec::new();
    for level in &output.pyramid.levels {
        let folder = node.join(&level.path);
        let mut array = match Node::read_unless_emptied(&folder)? {
            Some(stored) => StoredArray::new(stored)?,
            None => level.layout.stored_at(folder.clone())?,
        };
        let (grid, mut stored) = (array.file_grid().cells(), stored_files(&array, || workers.check())?);
        if let Some(run) = array.lost_files(&stored).first() {
            return Err(lost_file_error(&array.file(&grid.nth(run.start))));
        }
        let mut files = FileNumbers::from_iter(Some(0..grid.volume()));
        for file in stored.clone().into_iter().flatten().take_while(|_| folder.capabilities().needs_sync) {
            workers.check()?;
            if array.file(&grid.nth(file)).stamp()?.is_some_and(|stamp| stamp.len == 0) {
                [&mut files, &mut stored].into_iter().for_each(|numbers| numbers.remove(file..file + 1));
                is_intact = false;
            }
        }
        if is_emptied(&folder) {
            is_intact = false;
            array = without_checksum(level, &array, &stored).unwrap_or(array);
        }
        levels.push(FinishedLevel { array, files, stored });
    }
    Ok((levels.remove(0), is_intact))
}

/// Returns the array of `level` without checksums (as 0.1.0 wrote it), if it can't be read as `planned`.
fn without_checksum(level: &Level, planned: &StoredArray, stored: &FileNumbers) -> Option<StoredArray> {
    let file = planned.file_grid().region(&planned.file_grid().cells().nth(stored.first()?.start));
    let mut reader = ChunkReader::new(planned);
    planned.chunk_grid().touching(&file).indices().find(|index| reader.stored(index).is_err())?;
    ArrayLayout { checksum: false, ..level.layout.clone() }.stored_at(planned.node.location.clone()).ok()
}

//! Whether a finished image, whose metadata is what a job would write, has that job's pixels too.

use super::compare::{Coverage, FinishedLevel};
use super::fingerprint::SourceFiles;
use crate::base::{BlockLengths, Error, ErrorKind, Result, Workers};
use crate::pyramid::job::Job;
use crate::pyramid::plan::{Feed, Level, Output, Planned, WritePlan};
use crate::storage::Location;
use crate::zarr::{
    ArrayLayout, ChunkReader, FileNumbers, Node, StoredArray, check_complete, is_emptied, lost_file_error,
    stored_files,
};

/// The remedy for a computed source that can't be shown to be the same.
pub(super) const NAME_IT: &str =
    "If it is the same job all the same, as with a model that isn't repeatable, say so with resume=\"NAME\"";

/// Refuses what is at the destination unless it is the result of `job`, and says whether that is whole.
///
/// It isn't if a loss of power has emptied some of its files. The others are then compared.
pub(crate) fn confirm(
    job: &Job,
    planned: &Planned,
    blocks: &[Option<BlockLengths>],
    workers: &Workers,
) -> Result<bool> {
    let (node, mut is_whole) = (job.stored_result()?, true);
    let refusal = |problem: String| {
        let problem = format!(
            "what is there is finished, but {problem}. Choose another path, or replace it with overwrite"
        );
        Error::new(ErrorKind::Exists, problem).at(&node)
    };
    for (number, (output, feed)) in planned.plan.fed().zip(&planned.feeds).enumerate() {
        let (finished, is_intact) = survey_output(output, &node, workers)?;
        is_whole &= is_intact;
        let (info, is_named) = (feed.source.info(), job.options.job_name().is_some());
        info.array.iter().try_for_each(|array| check_complete(array, || workers.check()))?;
        if info.is_computed && is_named {
            continue;
        }
        let age = age_of_source(feed, &finished.array, workers)?;
        if info.is_computed && age.is_some_and(|(newest, made, slack)| newest > made + slack) {
            return Err(refusal(format!("was made before {} last changed", info.origin)).with_note(NAME_IT));
        }
        let extent = match age {
            _ if info.is_computed => Coverage::TwoBlocks,
            Some((newest, made, slack)) if newest + slack >= made => Coverage::Whole,
            // What is about to be replaced must not be another job's.
            _ if !is_intact => Coverage::Whole,
            _ => Coverage::Sample,
        };
        let difference = match job.preprocess {
            Some(preprocess) => preprocess.difference(&finished, workers),
            None => {
                finished.difference(&*feed.source, feed.blocks(blocks.get(number)).as_ref(), extent, workers)
            }
        };
        if let Some(place) = difference? {
            let what = if info.is_computed { "this computation" } else { &info.origin };
            let error = refusal(format!("its pixels at {place} are not those of {what}"));
            return Err(if info.is_computed { error.with_note(NAME_IT) } else { error });
        }
    }
    if is_whole && let Some(file) = outdated_copy(&planned.plan, &node, workers)? {
        return Err(refusal(format!("it lacks {file} as that is now")));
    }
    Ok(is_whole)
}

/// One of the source's tables or other contents that `node` lacks, or has in an earlier state.
fn outdated_copy(plan: &WritePlan, node: &Location, workers: &Workers) -> Result<Option<Location>> {
    let others = plan.copies.iter().map(|(copy, version)| (copy, node.join(&copy.to), *version));
    let tables = plan.tables.iter().flat_map(|tables| tables.copies(node));
    let mut each =
        others.chain(tables).map(|(copy, place, version)| copy.outdated_in(&place, version, workers));
    each.find_map(Result::transpose).transpose()
}

/// When the source's files last changed, when `result` was made, and by how much those times may be off.
fn age_of_source(feed: &Feed, result: &StoredArray, workers: &Workers) -> Result<Option<(u64, u64, u64)>> {
    let Some(files) = SourceFiles::of(feed.source.info()) else { return Ok(None) };
    let made = result.node.main_document().stamp()?.map_or(0, |stamp| stamp.modified);
    let slack = files.time_error().max(result.node.location.capabilities().time_error);
    Ok(Some((files.fingerprint(&[], workers)?.newest, made, slack)))
}

/// The level 0 of `output`, and whether none of its files is emptied. One that is lost is an error.
fn survey_output(output: &Output, node: &Location, workers: &Workers) -> Result<(FinishedLevel, bool)> {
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

/// The array of `level` as it is without checksums, if its files can't be read as `planned`.
fn without_checksum(level: &Level, planned: &StoredArray, stored: &FileNumbers) -> Option<StoredArray> {
    let file = planned.file_grid().region(&planned.file_grid().cells().nth(stored.first()?.start));
    let mut reader = ChunkReader::new(planned);
    planned.chunk_grid().touching(&file).indices().find(|index| reader.stored(index).is_err())?;
    ArrayLayout { checksum: false, ..level.layout.clone() }.stored_at(planned.node.location.clone()).ok()
}

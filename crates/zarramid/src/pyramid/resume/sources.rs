//! Checks on a write's sources: before the work, before the commit, and after a failure.

use super::fingerprint::{SourceFiles, SourceListings};
use crate::base::{Error, Grid, Region, Result, Workers};
use crate::formats::leaves;
use crate::formats::{Source, read_checked};
use crate::pyramid::local::read_shape;
use crate::pyramid::plan::{Planned, WritePlan};
use crate::zarr::{StoredArray, WriteIdentity, check_complete};

/// Finds errors in the sources that would otherwise appear only after much of the work.
pub(crate) fn check_sources(
    planned: &Planned,
    listings: &SourceListings,
    limit: usize,
    workers: &Workers,
) -> Result<()> {
    for (number, (output, feed)) in planned.plan.outputs.iter().zip(&planned.feeds).enumerate() {
        let info = feed.source.info();
        check_arrays_complete(&*feed.source, listings, workers)?;
        // Labels are written after their image, so check now that their values convert to ids.
        if number > 0 && info.is_from_floats && !info.is_computed {
            let reads = Grid::new(&info.shape, &read_shape(&output.pyramid.levels[0].cells(), info, limit));
            let mut reader = feed.source.reader();
            for region in reads.split(Region::whole(&info.shape)) {
                read_checked(&mut *reader, info, &region, &mut |_, _| workers.check())?;
            }
        }
    }
    Ok(())
}

/// Fails if a Zarr array that `source` reads is not completely written.
pub(crate) fn check_arrays_complete(
    source: &dyn Source,
    listings: &SourceListings,
    workers: &Workers,
) -> Result<()> {
    let mut arrays = leaves(source).into_iter().filter_map(|leaf| leaf.info().array.as_ref());
    // A step may stand in for an array that it doesn't read itself.
    let own = source.info().array.as_ref().filter(|_| arrays.clone().next().is_none());
    arrays.by_ref().chain(own).try_for_each(|array| {
        let mut array = StoredArray::clone(array);
        array.node.location = listings.of(&array.node.location);
        check_complete(&array, || workers.check())
    })
}

/// Returns the index and files of each source that has files, with their hash from the start of this run.
fn hashed_sources(plan: &WritePlan) -> impl Iterator<Item = (usize, &SourceFiles, u64)> {
    let pairs = plan.sources.iter().zip(&plan.journal.work.sources).enumerate();
    pairs.filter_map(|(number, (files, hash))| Some((number, files.as_ref()?, (*hash)?)))
}

/// Fails if a source's files changed during this run, since the pixels read may mix old and new.
pub(crate) fn check_unchanged(plan: &WritePlan, workers: &Workers) -> Result<()> {
    for (_, files, hash) in hashed_sources(plan) {
        let remedy = "If pixels that were already read have changed, start afresh with overwrite";
        if files.fingerprint(&plan.journal.work.damaged, workers)?.hash != hash {
            return Err(files.changed_error().with_note(remedy));
        }
    }
    Ok(())
}

/// If `error` blames one of a source's files, returns a write identity whose hashes leave that file out.
/// The user can then repair the file and resume.
pub(crate) fn identity_without_damaged_file(plan: &WritePlan, error: &Error) -> Option<WriteIdentity> {
    let (workers, mut work) = (&Workers::default(), plan.journal.work.clone());
    let file = error.file().filter(|file| hashed_sources(plan).any(|(_, files, _)| files.has_file(file)))?;
    check_unchanged(plan, workers).ok()?;
    work.damaged.push(file.into());
    for (number, files, _) in hashed_sources(plan) {
        work.sources[number] = Some(files.fingerprint(&work.damaged, workers).ok()?.hash);
    }
    Some(work)
}

//! Checks on a write's sources: before the work, before the commit, and after a failure.

use super::fingerprint::SourceFiles;
use crate::base::{Error, ErrorKind, Grid, Region, Result, Workers};
use crate::formats::{Source, read_checked};
use crate::pyramid::local::read_shape;
use crate::pyramid::plan::{Planned, WritePlan};
use crate::zarr::{WriteIdentity, check_complete};

/// Fails for what would otherwise come up only once much of the work is done.
pub(crate) fn check_sources(planned: &Planned, limit: usize, workers: &Workers) -> Result<()> {
    for (number, (output, feed)) in planned.plan.outputs.iter().zip(&planned.feeds).enumerate() {
        let info = feed.source.info();
        info.array.iter().try_for_each(|array| check_complete(array, || workers.check()))?;
        // Labels come after their image.
        if number > 0 && info.is_converted && !info.is_computed {
            let reads = Grid::new(&info.shape, &read_shape(&output.pyramid.levels[0].cells(), info, limit));
            let mut reader = feed.source.reader();
            for region in reads.split(Region::whole(&info.shape)) {
                read_checked(&mut *reader, info, &region, &mut |_, _| workers.check())?;
            }
        }
    }
    Ok(())
}

/// The files of each source that has any, with the hash that they had when this run began.
fn known(plan: &WritePlan) -> impl Iterator<Item = (usize, &SourceFiles, u64)> {
    let pairs = plan.sources.iter().zip(&plan.journal.work.sources).enumerate();
    pairs.filter_map(|(number, (files, hash))| Some((number, files.as_ref()?, (*hash)?)))
}

/// Fails if a source's files have changed since this run began. What was read may then be a mixture.
pub(crate) fn check_unchanged(plan: &WritePlan, workers: &Workers) -> Result<()> {
    for (_, files, hash) in known(plan) {
        if files.fingerprint(&plan.journal.work.damaged, workers)?.hash != hash {
            let problem = "it was changed while it was read. Wait until it is complete; if the change was to pixels \
                           that were read already, start afresh with overwrite";
            return Err(Error::new(ErrorKind::Io, problem).at(&files.origin));
        }
    }
    Ok(())
}

/// The work as it is to be recorded if `error` is about one of a source's files, so that this may be restored.
pub(crate) fn excusing(plan: &WritePlan, error: &Error) -> Option<WriteIdentity> {
    let (workers, mut work) = (&Workers::default(), plan.journal.work.clone());
    let file = error.file().filter(|file| known(plan).any(|(_, files, _)| files.has_part(file)))?;
    check_unchanged(plan, workers).ok()?;
    work.damaged.push(file.into());
    for (number, files, _) in known(plan) {
        work.sources[number] = Some(files.fingerprint(&work.damaged, workers).ok()?.hash);
    }
    Some(work)
}

//! Finishes the work of a writer that failed or was killed.

use super::buffers::Buffers;
use super::levels::Levels;
use super::metadata::set_length;
use super::patch::Patch;
use super::settings::{LiveOptions, Settings};
use super::unflushed::Unflushed;
use super::updater::Updater;
use crate::base::{Monitor, Region, Result, Workers, with_workers};
use crate::storage::Location;
use crate::zarr::{AbandonedLog, WriteSession};

/// Updates the lower levels in every region that a dead writer's log marks as stale.
pub(super) fn recover(session: &WriteSession, settings: Settings, monitor: &mut dyn Monitor) -> Result<()> {
    let logs = session.abandoned()?;
    if logs.is_empty() {
        return Ok(());
    }
    with_workers(settings.threads, 1, monitor, |workers| replay_logs(logs, session, settings, workers))
}

/// Adds to the manifests the files of a writer that ended without a flush.
pub(super) fn complete_manifests(
    session: &WriteSession,
    settings: Settings,
    monitor: &mut dyn Monitor,
) -> Result<()> {
    with_workers(settings.threads, 1, monitor, |workers| add_unlisted_files(session, settings, workers))
}

fn add_unlisted_files(session: &WriteSession, settings: Settings, workers: &Workers) -> Result<()> {
    Unflushed::unlisted(session.node(), workers)?.flush(session, settings.sync, workers)
}

/// Does the work of [`recover`] and [`complete_manifests`] for an image that is not open.
pub(crate) fn repair_live_image(image: &Location, workers: &Workers) -> Result<()> {
    let session = WriteSession::shared(image)?;
    let settings = Settings::new(&Levels::open(image)?.1, &LiveOptions::default())?;
    replay_logs(session.abandoned()?, &session, settings, workers)?;
    add_unlisted_files(&session, settings, workers)
}

fn replay_logs(
    logs: Vec<AbandonedLog>,
    session: &WriteSession,
    settings: Settings,
    workers: &Workers,
) -> Result<()> {
    let (buffers, unflushed) = (&Buffers::default(), &Unflushed::default());
    let updater = |levels| Updater {
        levels,
        session,
        buffers,
        unflushed,
        settings,
        workers,
        locks_files: session.is_shared(),
    };
    let lock = session.lock_metadata(workers)?;
    let (image, levels) = Levels::open(session.node())?;
    let first = levels.first();
    let regions =
        logs.iter().flat_map(|log| &log.regions).filter(|region| region.fits_rank(first.shape.len()));

    // An append is committed once level 0 has the new length. Frames beyond that length are erased.
    let logged_length = regions.clone().map(|region| region.start[0] + region.shape[0]).max().unwrap_or(0);
    let longer = levels.with_length(logged_length);
    if levels.can_grow() {
        if logged_length > levels.length() {
            let frames = longer.frames_from(levels.length());
            updater(&longer).write(&[Patch::new(frames.clone(), first.fill.repeated(&frames.shape))])?;
        }
        set_length(&image, levels.length(), session, settings.sync, workers)?;
    }
    drop(lock);

    let whole = Region::whole(&first.shape);
    let changed = Vec::from_iter(regions.map(|region| region.intersect(&whole)).filter(|it| !it.is_empty()));
    let files = first.file_grid();
    for region in &changed {
        unflushed.add(0, files.touching(region).indices().map(|index| files.cells().position(&index)));
    }
    updater(&levels).update_lower_levels(changed)?;
    unflushed.flush(session, settings.sync, workers)?;
    logs.into_iter().try_for_each(AbandonedLog::mark_recovered)
}

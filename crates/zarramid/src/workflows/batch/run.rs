//! Plans and runs one job per series, with shared progress and one summary.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::settings::{ChannelReport, ConvertMode, ConvertSettings};
use crate::base::{Error, ErrorKind, Monitor, Result, refuse};
use crate::formats::Series;
use crate::ops::{CallLimit, ClipCounts, PriorCorrection};
use crate::pyramid::{Job, Plan, Summary, WriteOptions, jobs_at_once, plan_each, run_each};
use crate::storage::{Address, Location, Snapshot};
use crate::zarr::{Consolidation, WriteState};

type OpenSeries<'r, 'a> = dyn Fn(usize) -> Result<(Series<'a>, Location)> + Sync + 'r;

/// A list of series, each with its destination, that are converted with the same settings.
pub(crate) struct Batch<'r, 'a> {
    pub settings: &'r ConvertSettings,
    /// The name of the source, for messages.
    pub origin: &'r str,
    /// The node that contains all destinations.
    pub root: &'r Location,
    pub count: usize,
    /// Opens a series by index, and gives its destination. There may be thousands, so none is kept open.
    pub open: Box<OpenSeries<'r, 'a>>,
}

impl<'r, 'a> Batch<'r, 'a> {
    /// Makes a batch from series that are already open.
    pub fn of(
        all: &'r [(Series<'a>, Location)],
        root: &'r Location,
        origin: &'r str,
        settings: &'r ConvertSettings,
    ) -> Self {
        Self { settings, origin, root, count: all.len(), open: Box::new(|number| Ok(all[number].clone())) }
    }

    pub fn plan_and_run(&self, monitor: &mut dyn Monitor) -> Result<Summary> {
        self.run_all(&self.plan(monitor)?, monitor)
    }

    /// Plans each job, and checks the flat fields against all channels. A job with no work gets `None`.
    pub fn plan(&self, monitor: &mut dyn Monitor) -> Result<Vec<Option<Plan>>> {
        let (plans, channels) = self.plan_jobs(monitor)?;
        self.settings.check_channels(self.origin, &channels, monitor).map(|()| plans)
    }

    /// Runs the planned jobs, and reports clipped pixels.
    pub fn run_all(&self, plans: &[Option<Plan>], monitor: &mut dyn Monitor) -> Result<Summary> {
        let run = || self.run(plans, self.settings.concurrent, monitor, |_| Ok(()));
        let summary = Consolidation::after(self.root, self.count, run)?;
        report_clipping(&summary, monitor).map(|()| summary)
    }

    /// Like [`Self::plan`], but returns the channels instead of checking them.
    pub fn plan_jobs(&self, monitor: &mut dyn Monitor) -> Result<(Vec<Option<Plan>>, Vec<ChannelReport>)> {
        // One listing shows that a new or small group in a bucket has none of the destinations.
        let snapshot = if self.count > 1 { Snapshot::listing(self.root)? } else { Snapshot::new(self.root) };
        let plan_one = |number| {
            let (series, destination) = (self.open)(number)?;
            let check = series.check.clone();
            let is_listed =
                self.count > 1 && self.root.is_remote() && destination.path().starts_with(self.root.path());
            let (job, channels) = self.settings.corrected_job(series, &destination, &Arc::default())?;
            let plan = job
                .map(|job| if is_listed { job.seen_through(&snapshot.location) } else { job }.plan())
                .transpose()
                .map_err(|error| self.add_context(error, &destination))?
                .flatten();
            if let (Some(check), Some(_)) = (check, &plan) {
                check()?;
            }
            Ok((plan, channels))
        };
        let mut limits = self.settings.options.limits;
        if self.concurrency() > 1 {
            limits.threads = limits.threads.max(Some(self.concurrency()));
        }
        Ok(plan_each(self.count, limits, monitor, plan_one)?.into_iter().unzip())
    }

    /// Returns how many steps should wait for a server at once, which may be the source's or the destination's.
    fn concurrency(&self) -> usize {
        let source = Location::try_from(Address::from(self.origin))
            .map_or(1, |origin| origin.capabilities().concurrency);
        source.max(self.root.capabilities().concurrency)
    }

    /// In a batch of several images, adds the image's path or a hint about resuming to `error`.
    fn add_context(&self, error: Error, destination: &Location) -> Error {
        let WriteOptions { resume, overwrite, .. } = &self.settings.options.write;
        match error.kind() {
            _ if self.count == 1 => error,
            ErrorKind::Exists if resume.is_none() && !overwrite => {
                error.with_note("With resume, finished images are skipped")
            }
            ErrorKind::Invalid
                if !error.path().is_some_and(|path| Path::new(path).starts_with(destination.path())) =>
            {
                error.at(destination)
            }
            _ => error,
        }
    }

    /// Returns the job for one series, or `None` if a correction in place has nothing to change.
    pub fn job(&self, number: usize, counts: &Arc<ClipCounts>) -> Result<Option<Job<'a>>> {
        let (series, destination) = (self.open)(number)?;
        let job = self.settings.corrected_job(series, &destination, counts)?.0;
        if job.is_none() {
            // The run that corrected this image may have been killed before it cleaned up.
            WriteState::tidy(&destination)?;
        }
        Ok(job)
    }

    /// Runs the jobs, and calls `done` with the index of each one that finishes.
    ///
    /// `concurrent_batches` is the number of batches that share this process's memory budget.
    pub fn run(
        &self,
        plans: &[Option<Plan>],
        concurrent_batches: usize,
        monitor: &mut dyn Monitor,
        done: impl Fn(usize) -> Result<()> + Sync,
    ) -> Result<Summary> {
        let (at_once, working) = if concurrent_batches > 1 {
            (1, 1)
        } else {
            jobs_at_once(plans.iter().flatten(), self.concurrency(), self.settings.options.limits)?
        };
        let turns =
            (working < at_once).then(|| CallLimit::new(Some(working as i64)).map(Arc::new)).transpose()?;
        let sizes = Vec::from_iter(plans.iter().map(|plan| plan.as_ref().map_or(0, |it| it.pixel_bytes)));
        let work = |number, monitor: &mut dyn Monitor| {
            // Finished jobs run too, to clean up after a killed process.
            let counts = Arc::<ClipCounts>::default();
            let summary = self
                .job(number, &counts)?
                .map(|job| job.sharing_budget(concurrent_batches * at_once, turns.clone()).run(monitor))
                .transpose()?;
            let [corrected, clipped] = [&counts.corrected, &counts.clipped].map(|count| count.load(Relaxed));
            done(number)?;
            // Pixels that were only corrected for comparison with a finished image don't count.
            Ok(summary.map(|it| if it.was_finished { it } else { Summary { corrected, clipped, ..it } }))
        };
        Ok(Summary::of_parts(
            self.root.path(),
            run_each(&sizes, at_once, monitor, work)?.into_iter().flatten(),
        ))
    }
}

impl ConvertSettings {
    /// Rejects a flat field that matches no channel, and reports images that are already corrected.
    /// `channels` has an entry for each image of the source `origin`.
    pub fn check_channels(
        &self,
        origin: &str,
        channels: &[ChannelReport],
        monitor: &mut dyn Monitor,
    ) -> Result<()> {
        let found = channels.iter().flat_map(|channels| &channels.matched);
        if let Some(name) = self.illumination.as_ref().and_then(|all| all.unmatched(found)) {
            let mut known = Vec::new();
            for label in channels.iter().flat_map(|channels| &channels.labels) {
                known.extend((!known.contains(&label)).then_some(label));
            }
            refuse!(
                origin,
                "there is no channel {name:?}, only {known:?}. Name each flat field after a channel"
            );
        }
        let prior = Vec::from_iter(
            channels.iter().map(|channels| channels.prior).filter(|&it| it != PriorCorrection::No),
        );
        let Some(&worst) = prior.iter().max() else { return Ok(()) };
        let which = match channels.len() {
            1 => "the image is".into(),
            count => format!("{} of its {count} images are", prior.len()),
        };
        if worst != PriorCorrection::SameCalibration {
            refuse!(
                origin,
                "{which} already corrected, with another flat field or background, and a channel is never \
                 corrected twice. Start again from the raw pixels, or leave that channel out"
            );
        }
        let action = if self.mode == ConvertMode::InPlace { "left alone" } else { "copied as they are" };
        monitor
            .notice(&format!("{origin}: {which} already corrected. Channels that are corrected are {action}"))
    }
}

pub(crate) fn report_clipping(
    Summary { path, corrected, clipped, .. }: &Summary,
    monitor: &mut dyn Monitor,
) -> Result<()> {
    if *clipped == 0 {
        return Ok(());
    }
    let percent = 100.0 * *clipped as f64 / *corrected as f64;
    monitor.notice(&format!(
        "{}: {clipped} of the {corrected} corrected pixels ({percent:.2}%) were clipped to the highest value \
         of their type",
        path.display()
    ))
}

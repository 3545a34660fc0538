//! Planning and running the jobs for any number of series as one piece of work.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::settings::{ChannelReport, ConvertMode, ConvertSettings};
use crate::base::{Error, ErrorKind, Monitor, Result, refuse};
use crate::formats::Series;
use crate::ops::{ClipCounts, PriorCorrection};
use crate::pyramid::{Job, Plan, Summary, WriteOptions, jobs_at_once, plan_each, run_each};
use crate::storage::Location;
use crate::zarr::WriteState;

type OpenSeries<'r, 'a> = dyn Fn(usize) -> Result<(Series<'a>, Location)> + Sync + 'r;

pub(crate) struct Batch<'r, 'a> {
    pub settings: &'r ConvertSettings,
    /// What to call all the all_series, and where all of them go.
    pub origin: &'r str,
    pub whole: &'r Location,
    pub count: usize,
    /// Gives one series and its destination. None is kept open, as there may be thousands.
    pub open: Box<OpenSeries<'r, 'a>>,
}

impl<'r, 'a> Batch<'r, 'a> {
    /// The batch of series that are open already, each with its destination within `whole`.
    pub fn of(
        all: &'r [(Series<'a>, Location)],
        whole: &'r Location,
        origin: &'r str,
        settings: &'r ConvertSettings,
    ) -> Self {
        Self { settings, origin, whole, count: all.len(), open: Box::new(|number| Ok(all[number].clone())) }
    }

    /// Plans and runs all jobs.
    pub fn complete(&self, monitor: &mut dyn Monitor) -> Result<Summary> {
        self.run_all(&self.plan(monitor)?, monitor)
    }

    /// Plans each job, and checks the flat fields against all channels. `None` stands for nothing to do.
    pub fn plan(&self, monitor: &mut dyn Monitor) -> Result<Vec<Option<Plan>>> {
        let (plans, channels) = self.plan_jobs(monitor)?;
        self.check_channels(&channels, monitor).map(|()| plans)
    }

    /// Runs the `plans`, and tells the user about clipped pixels.
    pub fn run_all(&self, plans: &[Option<Plan>], monitor: &mut dyn Monitor) -> Result<Summary> {
        let summary = self.run(plans, 1, monitor, |_| Ok(()))?;
        report_clipping(&summary, monitor).map(|()| summary)
    }

    /// Plans each job on its own.
    pub fn plan_jobs(&self, monitor: &mut dyn Monitor) -> Result<(Vec<Option<Plan>>, Vec<ChannelReport>)> {
        let look = |number| {
            let (series, destination) = (self.open)(number)?;
            let check = series.check.clone();
            let (job, channels) = self.settings.corrected_job(series, &destination, &Arc::default())?;
            let plan = job
                .map(|job| job.plan())
                .transpose()
                .map_err(|error| self.placed(error, &destination))?
                .flatten();
            check.filter(|_| plan.is_some()).map(|check| check()).transpose()?;
            Ok((plan, channels))
        };
        Ok(plan_each(self.count, self.settings.options.limits, monitor, look)?.into_iter().unzip())
    }

    /// Says which of several images an error is about, and how to get past those that are there.
    fn placed(&self, error: Error, destination: &Location) -> Error {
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

    /// Refuses a flat field for a channel that no image has, and tells of images that need none any more.
    fn check_channels(&self, channels: &[ChannelReport], monitor: &mut dyn Monitor) -> Result<()> {
        let (origin, found) = (self.origin, channels.iter().flat_map(|channels| &channels.named));
        if let Some(name) = self.settings.illumination.as_ref().and_then(|all| all.unmatched(found)) {
            let mut known = Vec::new();
            for label in channels.iter().flat_map(|channels| &channels.labels) {
                known.extend((!known.contains(&label)).then_some(label));
            }
            refuse!(
                origin,
                "it has no channel {name:?}, only {known:?}. Name each flat field after one of those"
            );
        }
        let earlier = Vec::from_iter(
            channels.iter().map(|channels| channels.earlier).filter(|&it| it != PriorCorrection::No),
        );
        let Some(&gravest) = earlier.iter().max() else { return Ok(()) };
        let which = if self.count == 1 {
            "it is".into()
        } else {
            format!("{} of its {} images are", earlier.len(), self.count)
        };
        if gravest != PriorCorrection::Alike {
            refuse!(
                origin,
                "{which} already corrected, with another flat field or background, and a channel is never \
                 corrected twice. Start again from the raw pixels, or leave that channel out"
            );
        }
        let fate =
            if self.settings.mode == ConvertMode::InPlace { "left alone" } else { "copied as they are" };
        monitor
            .notice(&format!("{origin}: {which} already corrected. Channels that are corrected are {fate}"))
    }

    /// The job for one series, unless there is nothing to do in place.
    pub fn job(&self, number: usize, counts: &Arc<ClipCounts>) -> Result<Option<Job<'a>>> {
        let (series, destination) = (self.open)(number)?;
        let job = self.settings.corrected_job(series, &destination, counts)?.0;
        if job.is_none() {
            // The run that corrected it may have been killed before it cleared up.
            WriteState::tidy(&destination)?;
        }
        Ok(job)
    }

    /// Runs the jobs that have a plan, and calls `done` for each. It is one of `sharers` in this process.
    pub fn run(
        &self,
        plans: &[Option<Plan>],
        sharers: usize,
        monitor: &mut dyn Monitor,
        done: impl Fn(usize) -> Result<()> + Sync,
    ) -> Result<Summary> {
        let at_once =
            if sharers > 1 { 1 } else { jobs_at_once(plans.iter().flatten(), self.settings.options.limits)? };
        let sizes = Vec::from_iter(plans.iter().map(|plan| plan.as_ref().map_or(0, |it| it.pixel_bytes)));
        let work = |number, monitor: &mut dyn Monitor| {
            // Even a job that is finished is run, since that clears away what a kill has left.
            let counts = Arc::<ClipCounts>::default();
            let summary = self
                .job(number, &counts)?
                .map(|job| job.among(sharers * at_once).run(monitor))
                .transpose()?;
            let [corrected, clipped] = [&counts.corrected, &counts.clipped].map(|count| count.load(Relaxed));
            done(number)?;
            // Pixels that were only compared with a finished image are no work of this run.
            Ok(summary.map(|it| if it.was_finished { it } else { Summary { corrected, clipped, ..it } }))
        };
        Ok(Summary::of_parts(
            self.whole.path(),
            run_each(&sizes, at_once, monitor, work)?.into_iter().flatten(),
        ))
    }
}

pub(crate) fn report_clipping(
    Summary { path, corrected, clipped, .. }: &Summary,
    monitor: &mut dyn Monitor,
) -> Result<()> {
    if *clipped == 0 {
        return Ok(());
    }
    let share = 100.0 * *clipped as f64 / *corrected as f64;
    monitor.notice(&format!(
        "{}: {clipped} of the {corrected} corrected pixels ({share:.2}%) were clipped to the highest value of their type",
        path.display()
    ))
}

//! Checking and running the jobs for any number of originals.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::original::Original;
use super::recipe::{Channels, Purpose, Recipe, Step};
use crate::base::{Error, ErrorKind, Monitor, Result, refuse};
use crate::formats::{Source, zarr_destination};
use crate::ops::{ClipCounts, PriorCorrection};
use crate::pyramid::{Job, Options, Preview, Summary, jobs_at_once, plan_each, run_each};
use crate::storage::{Address, Location};
use crate::zarr::WriteState;

type Opener<'r, 'a> = dyn Fn(usize) -> Result<(Original<'a>, Location)> + Sync + 'r;

pub(crate) struct Conversion<'r, 'a> {
    pub recipe: &'r Recipe,
    /// What to call all the originals, and where all of them go.
    pub origin: &'r str,
    pub whole: &'r Location,
    pub count: usize,
    /// Gives one original and its destination. None is kept open, as there may be thousands.
    pub open: &'r Opener<'r, 'a>,
}

/// What planning has found.
pub(crate) struct Checked {
    /// For each original; `None` if there is nothing to do.
    pub previews: Vec<Option<Preview>>,
    channels: Vec<Channels>,
}

impl<'a> Conversion<'_, 'a> {
    /// Does all of it, and tells the user what they should know.
    pub fn complete(&self, monitor: &mut dyn Monitor) -> Result<Summary> {
        let checked = self.check(monitor)?;
        self.judge(&checked, monitor)?;
        let summary = self.run(&checked.previews, 1, monitor, |_| Ok(()))?;
        report_clipping(&summary, monitor).map(|()| summary)
    }

    /// Plans each job, which changes nothing.
    pub fn check(&self, monitor: &mut dyn Monitor) -> Result<Checked> {
        let look = |number| {
            let (original, destination) = (self.open)(number)?;
            let check = original.check.clone();
            let Step { job, channels } = self.recipe.step(original, &destination, &Arc::default())?;
            let preview = job
                .map(|job| job.preview())
                .transpose()
                .map_err(|error| self.placed(error, &destination))?
                .flatten();
            check.filter(|_| preview.is_some()).map(|check| check()).transpose()?;
            Ok((preview, channels))
        };
        let (previews, channels) =
            plan_each(self.count, &self.recipe.options, monitor, look)?.into_iter().unzip();
        Ok(Checked { previews, channels })
    }

    /// Says which of several images an error is about, and how to get past those that are there.
    fn placed(&self, error: Error, destination: &Location) -> Error {
        let Options { resume, overwrite, .. } = &self.recipe.options;
        match error.kind() {
            _ if self.count == 1 => error,
            ErrorKind::Exists if resume.is_none() && !overwrite => {
                error.noting("With resume, finished images are skipped")
            }
            ErrorKind::Invalid if !error.to_string().contains(&destination.to_string()) => {
                error.about(destination)
            }
            _ => error,
        }
    }

    /// Refuses a flat field for a channel that no image has, and tells of images that need none any more.
    pub fn judge(&self, Checked { channels, .. }: &Checked, monitor: &mut dyn Monitor) -> Result<()> {
        let (origin, found) = (self.origin, channels.iter().flat_map(|channels| &channels.named));
        if let Some(name) = self.recipe.illumination.as_ref().and_then(|all| all.unmatched(found)) {
            let mut known = Vec::new();
            for label in channels.iter().flat_map(|channels| &channels.labels) {
                known.extend((!known.contains(&label)).then_some(label));
            }
            refuse!(
                "{origin}: it has no channel {name:?}, only {known:?}. Name each flat field after one of those"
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
                "{origin}: {which} already corrected, with another flat field or background, and a channel is never \
                 corrected twice. Start again from the raw pixels, or leave that channel out"
            );
        }
        let fate = if self.recipe.purpose == Purpose::InPlace { "left alone" } else { "copied as they are" };
        monitor
            .notice(&format!("{origin}: {which} already corrected. Channels that are corrected are {fate}"))
    }

    /// The job for one original, unless there is nothing to do in place.
    pub fn job(&self, number: usize, tally: &Arc<ClipCounts>) -> Result<Option<Job<'a>>> {
        let (original, destination) = (self.open)(number)?;
        let job = self.recipe.step(original, &destination, tally)?.job;
        if job.is_none() {
            // The run that corrected it may have been killed before it cleared up.
            WriteState::tidy(&destination)?;
        }
        Ok(job)
    }

    /// Runs the jobs that have a preview, and calls `done` for each. It is one of `sharers` in this process.
    pub fn run(
        &self,
        previews: &[Option<Preview>],
        sharers: usize,
        monitor: &mut dyn Monitor,
        done: impl Fn(usize) -> Result<()> + Sync,
    ) -> Result<Summary> {
        let at_once =
            if sharers > 1 { 1 } else { jobs_at_once(previews.iter().flatten(), &self.recipe.options)? };
        let sizes =
            Vec::from_iter(previews.iter().map(|preview| preview.as_ref().map_or(0, |it| it.pixel_bytes)));
        let work = |number, monitor: &mut dyn Monitor| {
            // Even a job that is finished is run, since that clears away what a kill has left.
            let tally = Arc::<ClipCounts>::default();
            let summary =
                self.job(number, &tally)?.map(|job| job.among(sharers * at_once).run(monitor)).transpose()?;
            let [corrected, clipped] = [&tally.corrected, &tally.clipped].map(|count| count.load(Relaxed));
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

impl<'a> Job<'a> {
    /// As [`Job::image`] with these `labels`. An OME-Zarr image takes along all else that it holds, as its labels and tables.
    pub fn copy(
        source: Arc<dyn Source + 'a>,
        labels: Vec<(String, Arc<dyn Source + 'a>)>,
        destination: impl Into<Address>,
        options: Options,
    ) -> Result<Self> {
        let original = labels
            .into_iter()
            .fold(Original::whole(source), |all, (name, source)| all.with_labels(name, source));
        let recipe = Recipe { purpose: Purpose::Convert, illumination: None, options };
        recipe.job(original, &zarr_destination(destination)?, None)
    }
}

pub(crate) fn convert_one(
    original: Original,
    destination: &Location,
    recipe: &Recipe,
    monitor: &mut dyn Monitor,
) -> Result<Summary> {
    let (origin, open) = (&original.source.info().origin, |_| Ok((original.clone(), destination.clone())));
    Conversion { recipe, origin, whole: destination, count: 1, open: &open }.complete(monitor)
}

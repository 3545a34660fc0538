//! Checking and running the jobs for any number of originals.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use super::recipe::{Channels, Step};
use super::{Original, Purpose, Recipe};
use crate::commit::Leftover;
use crate::error::{Error, ErrorKind, Result, refuse};
use crate::illumination::{Earlier, Tally};
use crate::runtime::Monitor;
use crate::store::Location;
use crate::write::{Job, Options, Preview, Summary, look_at_each, run_each, side_by_side};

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
            look_at_each(self.count, &self.recipe.options, monitor, look)?.into_iter().unzip();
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
        let earlier =
            Vec::from_iter(channels.iter().map(|channels| channels.earlier).filter(|&it| it != Earlier::No));
        let Some(&gravest) = earlier.iter().max() else { return Ok(()) };
        let which = if self.count == 1 {
            "it is".into()
        } else {
            format!("{} of its {} images are", earlier.len(), self.count)
        };
        if gravest != Earlier::Alike {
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
    pub fn job(&self, number: usize, tally: &Arc<Tally>) -> Result<Option<Job<'a>>> {
        let (original, destination) = (self.open)(number)?;
        let job = self.recipe.step(original, &destination, tally)?.job;
        if job.is_none() {
            // The run that corrected it may have been killed before it cleared up.
            Leftover::tidy(&destination)?;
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
            if sharers > 1 { 1 } else { side_by_side(previews.iter().flatten(), &self.recipe.options)? };
        let sizes =
            Vec::from_iter(previews.iter().map(|preview| preview.as_ref().map_or(0, |it| it.pixel_bytes)));
        let work = |number, monitor: &mut dyn Monitor| {
            // Even a job that is finished is run, since that clears away what a kill has left.
            let tally = Arc::<Tally>::default();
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

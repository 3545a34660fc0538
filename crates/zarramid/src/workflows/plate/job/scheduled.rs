//! The steps of writing a plate, for callers that schedule the work themselves, as Python does with dask.

use std::sync::Arc;

use super::write::PlateJob;
use crate::base::{Error, ErrorKind, Monitor, ProgressRange, Result};
use crate::formats::{PlateSource, open_series};
use crate::ops::Illumination;
use crate::pyramid::{Job, Options, Summary};
use crate::storage::{Address, Location};
use crate::workflows::batch::{Batch, ConvertMode, ConvertSettings, report_clipping};
use crate::workflows::plate::destination::PlateDestination;
use crate::zarr::{Consolidation, Node, Version, Well, is_image};

fn is_written(image: &Location) -> Result<bool> {
    Ok(Node::read_unless_emptied(image)?.as_ref().is_some_and(is_image))
}

impl<'a> PlateJob<'a> {
    /// Checks the job, and returns the index and the pixel bytes of each well that still has to be written.
    ///
    /// This is the first step of writing a plate on your own scheduler:
    ///
    /// 1. Call `pending_wells`.
    /// 2. For each index, call [`run_part`](Self::run_part) in any process.
    /// 3. Meanwhile, call [`register_finished_wells`](Self::register_finished_wells) to list wells early.
    /// 4. Pass the summaries to [`finish`](Self::finish).
    pub fn pending_wells(&self, monitor: &mut dyn Monitor) -> Result<Vec<(usize, u64)>> {
        let mut sizes = vec![0; self.source.wells.len()];
        let plans = self.plan_with(&self.settings, monitor)?;
        self.withdraw_consolidated()?;
        for (number, (plan, &(well, _))) in plans.iter().zip(&self.images).enumerate() {
            match plan {
                Some(plan) => sizes[well] += plan.pixel_bytes,
                None => {
                    // Running the job confirms that the image is finished.
                    if let Some(job) = self.batch(&self.settings).job(number, &Arc::default())? {
                        job.run(&mut ProgressRange(monitor, 0..0))?;
                    }
                }
            }
        }
        Ok(sizes.into_iter().enumerate().filter(|&(_, bytes)| bytes > 0).collect())
    }

    /// Ends a job that has failed, in place of [`finish`](Self::finish): gives the plate its consolidated metadata back.
    pub fn abandon(&self) -> Result<()> {
        Consolidation::of(&self.destination.location)?.restore()
    }

    /// Removes the plate's consolidated metadata, if it has any, until [`finish`](Self::finish).
    fn withdraw_consolidated(&self) -> Result<()> {
        if self.images.len() > 1 { Consolidation::of(&self.destination.location)?.withdraw() } else { Ok(()) }
    }

    /// Returns the plate's version. Set it in the options of [`run_part`](Self::run_part).
    pub fn version(&self) -> Version {
        self.destination.version
    }

    /// Returns the well at index `number`, spelled as in the destination plate.
    pub fn well(&self, number: usize) -> &Well {
        &self.source.wells[number].well
    }

    /// Writes one well of a job that [`pending_wells`](Self::pending_wells) has checked, without listing it.
    ///
    /// Get `source` from [`PlateSource::part`], and `well` from [`well`](Self::well). `concurrent_batches` is
    /// the number of these calls that run at once in this process and share its memory budget.
    pub fn run_part(
        mut source: PlateSource<'a>,
        (destination, well): (&Address, Well),
        illumination: Option<Illumination>,
        options: Options,
        concurrent_batches: usize,
        monitor: &mut dyn Monitor,
    ) -> Result<Summary> {
        source.wells[0].well = well;
        let version = options.metadata.version.unwrap_or_default();
        let destination = PlateDestination::unchecked(Location::new(destination)?, version, &options);
        let settings = ConvertSettings::new(ConvertMode::Convert, illumination, options);
        let job = Self::with_destination(source, destination, settings)?;
        let batch = job.batch(&job.settings);
        batch.run(&batch.plan_jobs(monitor)?.0, concurrent_batches, monitor, |_| Ok(()))
    }

    /// Adds the wells whose images all exist to the plate's list, and returns their indices.
    ///
    /// `listed` holds the indices that earlier calls returned. Those wells are skipped.
    pub fn register_finished_wells(&self, listed: &[usize]) -> Result<Vec<usize>> {
        let mut should_list = vec![true; self.source.wells.len()];
        listed.iter().for_each(|&well| should_list[well] = false);
        let open =
            Vec::from_iter((0..self.images.len()).filter(|&number| should_list[self.images[number].0]));
        let written = self.destination.location.each(&open, |&number| is_written(&self.image(number).1))?;
        open.iter()
            .zip(written)
            .for_each(|(&number, is_written)| should_list[self.images[number].0] &= is_written);
        let finished = Vec::from_iter((0..should_list.len()).filter(|&well| should_list[well]));
        self.register_wells(&finished).map(|()| finished)
    }

    /// Checks the job, and returns a [`Job`] and the pixel bytes for each image.
    ///
    /// Use this instead of [`pending_wells`](Self::pending_wells) to schedule each image yourself. The jobs
    /// don't correct the illumination, so call [`finish`](Self::finish) with `uncorrected` afterwards.
    pub fn uncorrected_jobs(&self, monitor: &mut dyn Monitor) -> Result<Vec<(Job<'a>, u64)>> {
        let settings = ConvertSettings { mode: ConvertMode::ConvertRaw, ..self.settings.clone() };
        let sizes =
            self.plan_with(&settings, monitor)?.into_iter().map(|plan| plan.map_or(0, |it| it.pixel_bytes));
        self.withdraw_consolidated()?;
        let batch = self.batch(&settings);
        let job = |(number, bytes)| Ok(batch.job(number, &Arc::default())?.map(|job| (job, bytes)));
        sizes.enumerate().map(job).filter_map(Result::transpose).collect()
    }

    /// Completes the plate once every image is written: lists all wells and copies the source's other nodes.
    ///
    /// `parts` are the summaries from [`run_part`](Self::run_part). With `uncorrected`, the illumination is
    /// first corrected in place, which is reported as the second half of the progress.
    pub fn finish(
        &self,
        mut parts: Vec<Summary>,
        uncorrected: bool,
        monitor: &mut dyn Monitor,
    ) -> Result<()> {
        let (root, count) = (&self.destination.location, self.images.len());
        let images = Vec::from_iter((0..count).map(|number| self.image(number).1));
        for (image, exists) in images.iter().zip(root.each(&images, is_written)?) {
            if !exists {
                let problem = "a worker wrote this image, but this process doesn't see it. Write to a disk \
                               that all workers share";
                return Err(Error::new(ErrorKind::Io, problem).at(image));
            }
        }
        if uncorrected && self.settings.illumination.is_some() {
            let (given, mut options) = (self.settings.options.clone(), Options::default());
            (options.metadata.channels, options.write.temp_dir, options.limits) =
                (given.metadata.channels, given.write.temp_dir, given.limits);
            let settings = &ConvertSettings { mode: ConvertMode::InPlace, options, ..self.settings.clone() };
            let open = |number| {
                let (_, image) = self.image(number);
                Ok((open_series(&image, None)?, image))
            };
            let batch = Batch { settings, origin: &self.source.origin, root, count, open: Box::new(open) };
            let plans = batch.plan(&mut ProgressRange(monitor, 50..50))?;
            parts.push(batch.run(&plans, 1, &mut ProgressRange(monitor, 50..100), |_| Ok(()))?);
        }
        self.register_wells(&Vec::from_iter(0..self.source.wells.len()))?;
        self.destination.copy_other_nodes(&self.source, &self.settings.options)?;
        Consolidation::of(root)?.restore()?;
        report_clipping(&Summary::of_parts(root.path(), parts), monitor)
    }
}

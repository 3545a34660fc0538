//! The steps of writing a plate, for a caller that schedules the wells itself, as the Python package does with dask.

use std::sync::Arc;

use super::write::PlateJob;
use crate::base::{Error, ErrorKind, Monitor, ProgressRange, Result};
use crate::formats::{PlateSource, open_series};
use crate::ops::Illumination;
use crate::pyramid::{Job, Options, Summary};
use crate::storage::{Address, Location};
use crate::workflows::convert::{Batch, ConvertMode, ConvertSettings, report_clipping};
use crate::workflows::plate::destination::PlateDestination;
use crate::zarr::{ExistingNode, Version, Well};

impl<'a> PlateJob<'a> {
    /// Checks the job, and returns the number and the bytes of each well that has work left.
    pub fn share_out(&self, monitor: &mut dyn Monitor) -> Result<Vec<(usize, u64)>> {
        let mut sizes = vec![0; self.source.wells.len()];
        let plans = self.check(&self.settings, monitor)?;
        for (number, (plan, &(well, _))) in plans.iter().zip(&self.images).enumerate() {
            match plan {
                Some(plan) => sizes[well] += plan.pixel_bytes,
                // Running it confirms that it is finished.
                None => drop(
                    self.batch(&self.settings)
                        .job(number, &Arc::default())?
                        .map(|job| job.run(&mut ProgressRange(monitor, 0..0)))
                        .transpose()?,
                ),
            }
        }
        Ok(sizes.into_iter().enumerate().filter(|&(_, bytes)| bytes > 0).collect())
    }

    /// The version that its parts are to be given.
    pub fn version(&self) -> Version {
        self.destination.version
    }

    /// The well with this number, as the plate spells it.
    pub fn well(&self, number: usize) -> &Well {
        &self.source.wells[number].well
    }

    /// Writes the one well of `source` as `well` of a job that has been checked, and doesn't list it.
    /// It is one of `sharers` in this process.
    pub fn run_part(
        mut source: PlateSource<'a>,
        (destination, well): (&Address, Well),
        illumination: Option<Illumination>,
        options: Options,
        sharers: usize,
        monitor: &mut dyn Monitor,
    ) -> Result<Summary> {
        source.wells[0].well = well;
        let destination = PlateDestination::unchecked(
            Location::new(destination)?,
            options.metadata.version.unwrap_or_default(),
            &options,
        );
        let job = Self::claimed(
            source,
            destination,
            ConvertSettings::new(ConvertMode::Convert, illumination, options),
        )?;
        let batch = job.batch(&job.settings);
        batch.run(&batch.plan_jobs(monitor)?.0, sharers, monitor, |_| Ok(()))
    }

    /// Lists those wells whose images are all there, but for the `listed` ones, and returns their numbers.
    pub fn list_written(&self, listed: &[usize]) -> Result<Vec<usize>> {
        let mut is_due = vec![true; self.source.wells.len()];
        listed.iter().for_each(|&well| is_due[well] = false);
        for (number, &(well, _)) in self.images.iter().enumerate() {
            is_due[well] =
                is_due[well] && matches!(ExistingNode::of(&self.image(number).1)?, ExistingNode::Image(_));
        }
        let due = Vec::from_iter((0..is_due.len()).filter(|&well| is_due[well]));
        self.list(&due).map(|()| due)
    }

    /// Checks the job, and returns one for each image, without the correction, with its bytes.
    pub fn raw_jobs(&self, monitor: &mut dyn Monitor) -> Result<Vec<(Job<'a>, u64)>> {
        let settings = ConvertSettings { mode: ConvertMode::ConvertRaw, ..self.settings.clone() };
        let sizes =
            self.check(&settings, monitor)?.into_iter().map(|plan| plan.map_or(0, |it| it.pixel_bytes));
        let batch = self.batch(&settings);
        let job = |(number, bytes)| Ok(batch.job(number, &Arc::default())?.map(|job| (job, bytes)));
        sizes.enumerate().map(job).filter_map(Result::transpose).collect()
    }

    /// Lists all wells once these `parts` have written them. If they are `raw`, it corrects them first,
    /// as the second half of the progress.
    pub fn conclude(&self, mut parts: Vec<Summary>, raw: bool, monitor: &mut dyn Monitor) -> Result<()> {
        let (root, count) = (&self.destination.location, self.images.len());
        for image in (0..count).map(|number| self.image(number).1) {
            if !matches!(ExistingNode::of(&image)?, ExistingNode::Image(_)) {
                let problem = "this process doesn't see what a worker wrote there. Write to a disk that all of them share";
                return Err(Error::new(ErrorKind::Io, problem).at(image));
            }
        }
        if raw && self.settings.illumination.is_some() {
            let (given, mut options) = (self.settings.options.clone(), Options::default());
            (options.metadata.channels, options.write.temp_dir, options.limits) =
                (given.metadata.channels, given.write.temp_dir, given.limits);
            let settings = &ConvertSettings { mode: ConvertMode::InPlace, options, ..self.settings.clone() };
            let open = |number| {
                let (_, image) = self.image(number);
                Ok((open_series(&image, None)?, image))
            };
            let batch =
                Batch { settings, origin: &self.source.origin, whole: root, count, open: Box::new(open) };
            let plans = batch.plan(&mut ProgressRange(monitor, 50..50))?;
            parts.push(batch.run(&plans, 1, &mut ProgressRange(monitor, 50..100), |_| Ok(()))?);
        }
        self.list(&Vec::from_iter(0..self.source.wells.len()))?;
        self.destination.copy_others(&self.source, &self.settings.options)?;
        report_clipping(&Summary::of_parts(root.path(), parts), monitor)
    }
}

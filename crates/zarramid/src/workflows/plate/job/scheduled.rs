//! The steps of a plate's write that someone else schedules. They serve the Python package, and are not stable.

use std::sync::Arc;

use super::write::PlateJob;
use crate::base::{Error, ErrorKind, Monitor, ProgressRange, Result};
use crate::ops::Illumination;
use crate::pyramid::{Job, Options, Summary};
use crate::storage::{Address, Location};
use crate::workflows::convert::{Conversion, Original, Purpose, Recipe, report_clipping};
use crate::workflows::plate::destination::PlateDestination;
use crate::workflows::plate::source::PlateSource;
use crate::zarr::{ExistingNode, Version, Well};

#[doc(hidden)]
impl<'a> PlateJob<'a> {
    /// Checks the job, and returns the number and the bytes of each well that has work left.
    pub fn share_out(&self, monitor: &mut dyn Monitor) -> Result<Vec<(usize, u64)>> {
        let mut sizes = vec![0; self.source.wells.len()];
        let previews = self.check(&self.recipe, monitor)?;
        for (number, (preview, &(well, _))) in previews.iter().zip(&self.images).enumerate() {
            match preview {
                Some(preview) => sizes[well] += preview.pixel_bytes,
                // Running it confirms that it is finished.
                None => self.converting(&self.recipe, |conversion| {
                    conversion
                        .job(number, &Arc::default())?
                        .map(|job| job.run(&mut ProgressRange(monitor, 0..0)))
                        .transpose()
                        .map(drop)
                })?,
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
            options.version.unwrap_or_default(),
            &options,
        );
        let job =
            Self::claimed(source, destination, Recipe { purpose: Purpose::Convert, illumination, options })?;
        job.converting(&job.recipe, |conversion| {
            conversion.run(&conversion.check(monitor)?.previews, sharers, monitor, |_| Ok(()))
        })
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
        let recipe = Recipe { purpose: Purpose::ConvertRaw, ..self.recipe.clone() };
        let sizes =
            self.check(&recipe, monitor)?.into_iter().map(|preview| preview.map_or(0, |it| it.pixel_bytes));
        self.converting(&recipe, |conversion| {
            let job = |(number, bytes)| Ok(conversion.job(number, &Arc::default())?.map(|job| (job, bytes)));
            sizes.enumerate().map(job).filter_map(Result::transpose).collect()
        })
    }

    /// Lists all wells once these `parts` have written them. If they are `raw`, it corrects them first,
    /// as the second half of the progress.
    pub fn conclude(&self, mut parts: Vec<Summary>, raw: bool, monitor: &mut dyn Monitor) -> Result<()> {
        let (root, count) = (&self.destination.location, self.images.len());
        for image in (0..count).map(|number| self.image(number).1) {
            if !matches!(ExistingNode::of(&image)?, ExistingNode::Image(_)) {
                let problem = "this process doesn't see what a worker wrote there. Write to a disk that all of them share";
                return Err(Error::new(ErrorKind::Io, problem).about(image));
            }
        }
        if raw && self.recipe.illumination.is_some() {
            let Options { channels, memory, temp_dir, threads, .. } = self.recipe.options.clone();
            let options = Options { channels, memory, temp_dir, threads, ..Options::default() };
            let recipe = &Recipe { purpose: Purpose::InPlace, options, ..self.recipe.clone() };
            let open = &|number| {
                let (_, image) = self.image(number);
                Ok((Original::open(&image, None)?, image))
            };
            let conversion = Conversion { recipe, origin: &self.source.origin, whole: root, count, open };
            let checked = conversion.check(&mut ())?;
            conversion.judge(&checked, monitor)?;
            parts.push(
                conversion.run(&checked.previews, 1, &mut ProgressRange(monitor, 50..100), |_| Ok(()))?,
            );
        }
        self.list(&Vec::from_iter(0..self.source.wells.len()))?;
        self.destination.copy_others(&self.source, &self.recipe.options)?;
        report_clipping(&Summary::of_parts(root.path(), parts), monitor)
    }
}

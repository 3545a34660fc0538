//! Segmenting every image of a plate.

use crate::base::{Monitor, Result};
use crate::ops::BlockFunction;
use crate::pyramid::{Options, Summary, plan_each, run_each};
use crate::workflows::open::Image;
use crate::workflows::segment::{SegmentJob, Segmentation};
use crate::zarr::{Consolidation, Plate};

/// Checks every image of `plate`, and then runs [`segment`](crate::segment) on each. Ids start from 1 in each image.
///
/// Images without the chosen channel, such as those of another staining cycle, are skipped.
pub fn segment_plate(
    function: &dyn BlockFunction,
    plate: &Plate,
    name: &str,
    settings: &Segmentation,
    options: Options,
    monitor: &mut dyn Monitor,
) -> Result<Summary> {
    SegmentJob::new(function, name, settings, options).run_on_plate(plate, monitor)
}

impl SegmentJob<'_> {
    /// Segments every image of `plate`, as [`segment_plate`] does.
    pub fn run_on_plate(&self, plate: &Plate, monitor: &mut dyn Monitor) -> Result<Summary> {
        let (all, options) = (plate.all_images()?, &self.options);
        let has_channel = |number: usize| Ok(self.has_channels_for(&Image::open(&all[number], None)?));
        let fits = plan_each(all.len(), options.limits, monitor, has_channel)?;
        // If no image has the channel, keep them all, so that planning the first reports the error.
        let is_kept = |number: &usize| fits[*number] || !fits.contains(&true);
        let images = Vec::from_iter((0..all.len()).filter(is_kept).map(|number| &all[number]));
        let open = |number: usize| Image::open(images[number], None);

        let sizes = plan_each(images.len(), options.limits, monitor, |number| {
            let plan = self.plan(&open(number)?)?;
            Ok(plan.map_or(0, |plan| plan.pixel_bytes))
        })?;
        if images.len() < all.len() {
            let (path, left) = (plate.path().display(), all.len() - images.len());
            monitor.notice(&format!(
                "{path}: {left} of its {} images lack the chosen channel, and get no labels",
                all.len()
            ))?;
        }
        let work = |number, monitor: &mut dyn Monitor| self.run(&open(number)?, monitor);
        let parts =
            Consolidation::after(&plate.node.location, all.len(), || run_each(&sizes, 1, monitor, work))?;
        Ok(Summary::of_parts(plate.path(), parts))
    }
}

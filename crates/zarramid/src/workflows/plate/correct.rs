//! Illumination correction of a stored image or plate, in place or into a copy.

use super::job::PlateJob;
use crate::base::{Monitor, Result, refuse};
use crate::formats::{PlateSource, SeriesChoice, open_dataset, open_series, zarr_destination};
use crate::ops::Illumination;
use crate::pyramid::{Options, Resume, Summary};
use crate::storage::{Address, Location};
use crate::workflows::batch::{Batch, ConvertMode, ConvertSettings};
use crate::workflows::flat_field::FieldSample;
use crate::zarr::{Plate, Version, Well};

/// Corrects the illumination of an image or a plate, field by field. `wells` limits it to some wells.
///
/// Without a `destination`, each image is replaced atomically in place, and a second call continues an
/// interrupted one. Channels that are already corrected are unchanged. Levels, chunks and codec default to
/// those of each image, and labels and tables are kept.
pub fn correct_illumination(
    target: impl Into<Address>,
    destination: Option<&Address>,
    wells: Option<&[Well]>,
    illumination: Illumination,
    options: Options,
    monitor: &mut dyn Monitor,
) -> Result<Summary> {
    let target = Location::new(target)?;
    if destination.is_none() {
        options.refuse_any(&["version", "overwrite", "children"], "a correction in place")?;
        if let Some(Resume::Job(_)) = options.write.resume {
            refuse!("a correction in place always resumes, and needs no job name. Leave resume out");
        }
    }
    let mode = if destination.is_some() { ConvertMode::Copy } else { ConvertMode::InPlace };
    let open = || FieldSample::of(open_dataset(std::slice::from_ref(&target), SeriesChoice::All, false)?.1);
    let illumination = illumination.resolved(&target, open, &options, monitor)?;
    let mut settings = ConvertSettings::new(mode, Some(illumination), options);
    let Some(plate) = Plate::find_wells(&target, wells)? else {
        let series = open_series(&target, None)?;
        let own = series.location().unwrap_or(&target).clone();
        let destination = destination.map_or_else(|| zarr_destination(&own), zarr_destination)?;
        let origin = series.source.info().origin.clone();
        return Batch::of(&[(series, destination.clone())], &destination, &origin, &settings)
            .plan_and_run(monitor);
    };
    if let Some(destination) = destination {
        settings.options.metadata.version.get_or_insert(Version::of(&plate.node));
        return PlateJob::with_settings(PlateSource::stored(&plate)?, destination, settings)?.run(monitor);
    }
    let (images, origin) = (plate.all_images()?, &target.to_string());
    let open = |number: usize| {
        let image = Location::new(&images[number])?;
        Ok((open_series(&image, None)?, image))
    };
    Batch { settings: &settings, origin, root: &target, count: images.len(), open: Box::new(open) }
        .plan_and_run(monitor)
}

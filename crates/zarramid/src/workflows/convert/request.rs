//! A request to convert, and planning it into a folder.

use super::batch::Batch;
use super::plan::ConvertPlan;
use super::series_group::{SeriesGroup, others, own_attributes};
use super::settings::{ConvertMode, ConvertSettings};
use crate::base::{Monitor, Result, refuse};
use crate::formats::{Dataset, Series, SeriesChoice, open_dataset, open_source};
use crate::ops::Illumination;
use crate::pyramid::{MetadataOptions, Options};
use crate::storage::{Address, Location};
use crate::workflows::plate::PlateJob;
use crate::zarr::{Node, Well};

/// A request to convert, as `zarramid convert` makes it. Labels and tables are kept, and all series are written
/// unless one is picked.
///
/// ```no_run
/// use zarramid::{Convert, Options};
///
/// let plan = Convert::new("slide").plan("slide.ome.zarr", Options::default(), &mut ())?;
/// println!("{plan}");
/// let summary = plan.run(&mut ())?;
/// # Ok::<(), zarramid::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Convert {
    /// One path, or the files of a stack.
    pub sources: Vec<Address>,
    /// Only this image of several.
    pub series: Option<usize>,
    /// Only these wells of a plate.
    pub wells: Option<Vec<Well>>,
    /// Label images to add to one image, by name.
    pub labels: Vec<(String, Address)>,
    /// A correction to make on the way.
    pub illumination: Option<Illumination>,
}

impl Convert {
    /// A request for all that is at `source`.
    pub fn new(source: impl Into<Address>) -> Self {
        Self { sources: vec![source.into()], ..Self::default() }
    }

    pub(super) fn source_locations(&self) -> Result<Vec<Location>> {
        self.sources.iter().map(Location::new).collect()
    }

    /// Plans the conversion into the folder `destination`. See [`ConvertSettings::packed`].
    pub(super) fn plan_folder(
        self,
        destination: Location,
        options: Options,
        packed: Option<(Location, Location)>,
        monitor: &mut dyn Monitor,
    ) -> Result<ConvertPlan> {
        // These options are for one image, so with them a file of several is refused with their list.
        let wants_one = self.series.is_some() || !self.labels.is_empty() || options.metadata.name.is_some();
        let sources = self.source_locations()?;
        let (format, dataset) =
            open_dataset(&sources, if wants_one { self.series.into() } else { SeriesChoice::All })?;
        let origin = &sources[0];
        let found = |what: &str| format!("{origin}: {}, {what}", format.name);
        let mut settings = ConvertSettings {
            packed,
            ..ConvertSettings::new(ConvertMode::Convert, self.illumination, options)
        };
        let mut all = match (dataset, &self.wells) {
            (Dataset::Plate(_), _) if self.series.is_some() || !self.labels.is_empty() => {
                let option = if self.series.is_some() { "series" } else { "labels" };
                refuse!(origin, "it is a plate, so {option} (--{option}) does not apply. Leave it out")
            }
            (Dataset::Plate(plate), wells) => {
                let found = found(&format!("a plate with {} wells", plate.wells().count()));
                let job = PlateJob::by(
                    if let Some(wells) = wells { plate.only(wells)? } else { *plate },
                    destination,
                    settings,
                )?;
                return Ok(ConvertPlan::new(found, job.plan(monitor)?, move |plans, monitor| {
                    job.run_plans(plans, monitor)
                }));
            }
            (_, Some(_)) => {
                refuse!(origin, "it is not a plate, so wells (--wells) does not apply. Leave it out")
            }
            (dataset, None) => dataset.into_series(),
        };
        if all.len() > 1 {
            let found = found(&format!("{} series", all.len()));
            let group = SeriesGroup::new(origin, all, destination, settings)?;
            let plans = group.batch().plan(monitor)?;
            return Ok(ConvertPlan::new(found, plans, move |plans, monitor| group.write(plans, monitor)));
        }
        let mut series = all.remove(0);
        if !destination.path().starts_with(origin.path()) {
            take_over_group(origin, &mut series, &mut settings.options.metadata)?;
        }
        for (name, path) in self.labels {
            series = series.with_labels(name, open_source(path, None)?);
        }
        let (name, all) = (series.source.info().origin.clone(), [(series, destination)]);
        let plans = Batch::of(&all, &all[0].1, &name, &settings).plan(monitor)?;
        Ok(ConvertPlan::new(found("one image"), plans, move |plans, monitor| {
            Batch::of(&all, &all[0].1, &name, &settings).run_all(plans, monitor)
        }))
    }
}

/// If `series` lies in a group at `origin`, gives it all else that the group holds, since it takes that group's place.
fn take_over_group(origin: &Location, series: &mut Series, metadata: &mut MetadataOptions) -> Result<()> {
    let is_in_group = series.location().is_some_and(|image| image != origin);
    let Some(group) = is_in_group.then(|| Node::read(origin)).transpose()?.flatten() else { return Ok(()) };
    series.surroundings = others(&group, true)?;
    let mut attrs = own_attributes(&group);
    attrs.retain(|key, _| !series.source.info().description.attrs.contains_key(key));
    attrs.extend(metadata.attrs.take().unwrap_or_default());
    metadata.attrs = Some(attrs);
    Ok(())
}

//! The [`Convert`] request, and its planning for a destination that is a folder.

use super::plan::ConvertPlan;
use super::series_group::{SeriesGroup, find_other_nodes, user_attributes};
use crate::base::{Monitor, Result, refuse};
use crate::formats::{Dataset, Series, SeriesChoice, SourceOptions, open_dataset, open_source};
use crate::ops::Illumination;
use crate::pyramid::{MetadataOptions, Options};
use crate::storage::{Address, Location};
use crate::workflows::batch::{Batch, ConvertMode, ConvertSettings};
use crate::workflows::plate::PlateJob;
use crate::zarr::{Node, Well};

/// A request to convert a source to OME-Zarr, as `zarramid convert` does.
///
/// Labels and tables are kept. All series are written unless `series` selects one.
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
    /// The index of the one image to convert, if the source holds several.
    pub series: Option<usize>,
    /// See [`SourceOptions::lenient`](crate::SourceOptions::lenient). It applies to `labels` too.
    pub lenient: bool,
    /// The wells to convert, if the source is a plate. Default: all.
    pub wells: Option<Vec<Well>>,
    /// The names and paths of label images to add. The source must be a single image.
    pub labels: Vec<(String, Address)>,
    /// An illumination correction to apply while converting.
    pub illumination: Option<Illumination>,
}

impl Convert {
    /// Makes a request to convert everything at `source`.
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
        // These options apply to a single image, so opening a file with several series must fail.
        let wants_one = self.series.is_some() || !self.labels.is_empty() || options.metadata.name.is_some();
        let sources = self.source_locations()?;
        let (format, dataset) = open_dataset(
            &sources,
            if wants_one { self.series.into() } else { SeriesChoice::All },
            self.lenient,
        )?;
        let origin = &sources[0];
        let found = |what: &str| format!("{origin}: {}, {what}", format.name);
        let mut settings = ConvertSettings {
            packed,
            ..ConvertSettings::new(ConvertMode::Convert, self.illumination, options)
        };
        let mut all = match (dataset, &self.wells) {
            (Dataset::Plate(_), _) if self.series.is_some() || !self.labels.is_empty() => {
                let option = if self.series.is_some() { "series" } else { "labels" };
                refuse!(origin, "this is a plate, so {option} (--{option}) does not apply. Leave it out")
            }
            (Dataset::Plate(plate), wells) => {
                let chosen =
                    wells.as_ref().map(|wells| format!(" ({} chosen)", wells.len())).unwrap_or_default();
                let found = found(&format!("a plate with {} wells{chosen}", plate.wells().count()));
                let plate = if let Some(wells) = wells { plate.only(wells)? } else { *plate };
                let job = PlateJob::with_settings(plate, destination, settings)?;
                return Ok(ConvertPlan::new(found, job.plan(monitor)?, move |plans, monitor| {
                    job.run_plans(plans, monitor)
                }));
            }
            (_, Some(_)) => {
                refuse!(origin, "this is not a plate, so wells (--wells) does not apply. Leave it out")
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
            inherit_from_group(origin, &mut series, &mut settings.options.metadata)?;
        }
        for (name, path) in self.labels {
            series = series
                .with_labels(name, open_source(path, SourceOptions { series: None, lenient: self.lenient })?);
        }
        let (name, all) = (series.source.info().origin.clone(), [(series, destination)]);
        let plans = Batch::of(&all, &all[0].1, &name, &settings).plan(monitor)?;
        Ok(ConvertPlan::new(found("one image"), plans, move |plans, monitor| {
            Batch::of(&all, &all[0].1, &name, &settings).run_all(plans, monitor)
        }))
    }
}

/// If `series` comes from a group at `origin`, gives it the group's other nodes and attributes.
/// The converted image stands in for the whole group, so they would be lost otherwise.
fn inherit_from_group(origin: &Location, series: &mut Series, metadata: &mut MetadataOptions) -> Result<()> {
    let is_in_group = series.location().is_some_and(|image| image != origin);
    let Some(group) = is_in_group.then(|| Node::read(origin)).transpose()?.flatten() else { return Ok(()) };
    series.sibling_nodes = find_other_nodes(&group, true)?;
    let mut attrs = user_attributes(&group);
    attrs.retain(|key, _| !series.source.info().description.attrs.contains_key(key));
    attrs.extend(metadata.attrs.take().unwrap_or_default());
    metadata.attrs = Some(attrs);
    Ok(())
}

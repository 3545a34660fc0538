//! The [`Convert`] request, and its planning for a destination that is a folder.

use super::fuse::fuse_series;
use super::plan::ConvertPlan;
use super::series_group::{SeriesGroup, find_other_nodes, note_group_extras, user_attributes};
use crate::base::{Monitor, Result, refuse};
use crate::formats::{
    Blend, Dataset, FieldLayout, FormatInfo, PlateSource, Series, SeriesChoice, SourceOptions,
    asks_for_plate, only_series, open_dataset, open_for_fusing, open_source,
};
use crate::kernels::Projection;
use crate::ops::{Illumination, Selection};
use crate::pyramid::{MetadataOptions, Options};
use crate::storage::{Address, Location};
use crate::workflows::batch::{Batch, ConvertMode, ConvertSettings, Reshaping};
use crate::workflows::flat_field::FieldSample;
use crate::workflows::plate::PlateJob;
use crate::zarr::{AxisName, Node, Well};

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
    /// How the fields of a microscope's plate are stored.
    pub fields: FieldLayout,
    /// If set, the source's series, or the tiles of its mosaics, are [fused](crate::Fused) with this blend.
    pub fuse: Option<Blend>,
    /// The names and paths of label images to add. The source must be a single image.
    pub labels: Vec<(String, Address)>,
    /// An illumination correction to apply while converting.
    pub illumination: Option<Illumination>,
    /// The part to take of each image. The options about axes and channels then describe the whole source.
    pub select: Option<Selection>,
    /// The axis along which each image is projected, after any selection, and how.
    pub project: Option<(AxisName, Projection)>,
}

impl Convert {
    /// Makes a request to convert everything at `source`.
    pub fn new(source: impl Into<Address>) -> Self {
        Self { sources: vec![source.into()], ..Self::default() }
    }

    /// Parses `AXIS` or `AXIS:METHOD`, such as `z:mean`, for [`project`](Self::project).
    pub fn parse_projection(text: &str) -> Result<(AxisName, Projection)> {
        let (axis, method) = text.split_once(':').unwrap_or((text, "max"));
        Ok((axis.parse()?, method.parse()?))
    }

    pub(super) fn reshaping(&self) -> Result<Reshaping> {
        if self.illumination.is_some() && self.select.as_ref().is_some_and(|selection| selection.level > 0) {
            refuse!(
                "a flat field applies to level 0. Correct the image first, and then select a level of the result"
            );
        }
        Ok(Reshaping { selection: self.select.clone(), projection: self.project })
    }

    /// Estimates the flat fields of `illumination` if it has none, from all wells so that any choice of them gets the same.
    pub(super) fn with_flat_fields(
        &self,
        illumination: Option<Illumination>,
        options: &Options,
        monitor: &mut dyn Monitor,
    ) -> Result<Option<Illumination>> {
        let open = || {
            let open = if self.fuse.is_some() { open_for_fusing } else { open_dataset };
            let choice = self.series.map_or(SeriesChoice::All, SeriesChoice::Number);
            FieldSample::of(open(&self.source_locations()?, choice, self.lenient)?.1)
        };
        illumination.map(|it| it.resolved(&self.sources[0], open, options, monitor)).transpose()
    }

    pub(super) fn source_locations(&self) -> Result<Vec<Location>> {
        self.sources.iter().map(Location::new).collect()
    }

    /// Opens what is to be converted: the chosen wells of a plate, or the series, fused if that is asked for.
    ///
    /// Scenes that are wells become a plate unless `prefers_series` is set.
    pub(super) fn open(
        &self,
        options: &Options,
        prefers_series: bool,
        monitor: &mut dyn Monitor,
    ) -> Result<(FormatInfo, Dataset)> {
        let (sources, is_for_plate) =
            (self.source_locations()?, self.wells.is_some() || self.fields != FieldLayout::Placed);
        // These options apply to a single image, so a source with several is refused.
        let wants_one = !self.labels.is_empty() || options.metadata.name.is_some();
        let choice = self.series.map_or(SeriesChoice::All, SeriesChoice::Number);
        let open = if self.fuse.is_some() { open_for_fusing } else { open_dataset };
        let (format, mut dataset) = open(&sources, choice, self.lenient)?;
        let origin = &sources[0];
        if let Dataset::Images(all) = &dataset
            && self.series.is_none()
            && (is_for_plate || !prefers_series && self.fuse.is_none())
            && asks_for_plate(all, is_for_plate)
            && let Some(plate) = PlateSource::of_scenes(origin, all, self.lenient)
        {
            match if is_for_plate { Ok(()) } else { plate.check_placeable() } {
                Ok(()) => dataset = Dataset::Plate(plate.into()),
                Err(error) => monitor
                    .notice(&format!("its scenes are written as series, and not as a plate: {error}"))?,
            }
        }
        let Dataset::Plate(plate) = dataset else {
            if is_for_plate {
                let option = if self.wells.is_some() { "wells" } else { "fields" };
                refuse!(origin, "this is not a plate, so {option} (--{option}) does not apply. Leave it out");
            }
            let mut all = dataset.into_series();
            if let Some(blend) = self.fuse {
                let count = all.len();
                all = fuse_series(origin, all, blend, options, monitor)?;
                (all.len() < count).then(|| note_group_extras(origin, monitor)).transpose()?;
            }
            return Ok((format, Dataset::Images(if wants_one { only_series(origin, all)? } else { all })));
        };
        let misplaced = [
            ("series", self.series.is_some()),
            ("labels", !self.labels.is_empty()),
            ("fuse", self.fuse.is_some()),
        ];
        if let Some((option, _)) = misplaced.iter().find(|(_, is_given)| *is_given) {
            refuse!(origin, "this is a plate, so {option} (--{option}) does not apply. Leave it out");
        }
        let plate = if let Some(wells) = &self.wells { plate.only(wells)? } else { *plate };
        Ok((format, Dataset::Plate(plate.with_fields(self.fields)?.into())))
    }

    /// Plans the conversion into the folder `destination`. See [`ConvertSettings::packed`].
    pub(super) fn plan_folder(
        self,
        destination: Location,
        options: Options,
        packed: Option<(Location, Location)>,
        monitor: &mut dyn Monitor,
    ) -> Result<ConvertPlan> {
        let settings = ConvertSettings {
            packed,
            ..ConvertSettings::new(ConvertMode::Convert, self.illumination.clone(), options)
        };
        self.plan_with(destination, settings, monitor)
    }

    pub(super) fn plan_with(
        self,
        destination: Location,
        mut settings: ConvertSettings,
        monitor: &mut dyn Monitor,
    ) -> Result<ConvertPlan> {
        settings.reshaping = self.reshaping()?;
        let ((format, dataset), origin) =
            (self.open(&settings.options, false, monitor)?, &self.source_locations()?[0]);
        settings.illumination = self.with_flat_fields(settings.illumination, &settings.options, monitor)?;
        let found = |what: &str| format!("{origin}: {}, {what}", format.name);
        if let Dataset::Plate(plate) = dataset {
            let chosen = if self.wells.is_some() { " chosen" } else { "" };
            let found = found(&(describe_wells(plate.wells().count()) + chosen));
            let job = PlateJob::with_settings(*plate, destination, settings)?;
            return Ok(ConvertPlan::new(found, job.plan(monitor)?, move |plans, monitor| {
                job.run_plans(plans, monitor)
            }));
        }
        let mut all = dataset.into_series();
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
        let found = found(
            &series
                .source
                .info()
                .tiles
                .as_ref()
                .map_or("one image".into(), |all| format!("{} tiles", all.len())),
        );
        let (name, all) = (series.source.info().origin.clone(), [(series, destination)]);
        let plans = Batch::of(&all, &all[0].1, &name, &settings).plan(monitor)?;
        Ok(ConvertPlan::new(found, plans, move |plans, monitor| {
            Batch::of(&all, &all[0].1, &name, &settings).run_all(plans, monitor)
        }))
    }
}

pub(super) fn describe_wells(count: usize) -> String {
    format!("a plate with {count} well{}", if count == 1 { "" } else { "s" })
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

//! Checking and writing the wells of a plate.

use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use crate::base::{Monitor, Result, if_usable, refuse};
use crate::formats::{PlateOrigin, PlateSource, Series, Source, WellContent, WellSource, zarr_destination};
use crate::ops::Illumination;
use crate::pyramid::{Children, Options, Plan, Summary};
use crate::storage::{Address, Location};
use crate::workflows::batch::{Batch, ConvertMode, ConvertSettings, report_clipping};
use crate::workflows::open::Image;
use crate::workflows::plate::destination::PlateDestination;
use crate::zarr::{
    AxisName, Consolidation, PerAxis, Plate, Subtree, Version, Well, WellImageEntry, foreign_attributes,
    list_wells,
};

/// The plate's list of wells is rewritten whole, so updating it after every well would take quadratic time.
const LISTING_INTERVAL: Duration = Duration::from_secs(1);

/// A job that writes wells into a new or existing plate. The plate's other wells are kept.
#[must_use]
pub struct PlateJob<'a> {
    pub(super) source: PlateSource<'a>,
    pub(super) destination: PlateDestination,
    pub(super) settings: ConvertSettings,
    /// For each image, the index of its well and its index within the well.
    pub(super) images: Vec<(usize, usize)>,
}

/// Tracks which wells are finished but not yet in the plate's list.
struct Backlog {
    /// For each well, the number of images still to write.
    unwritten: Vec<usize>,
    unlisted: Vec<usize>,
    /// When the list was last updated, or `None` while that is under way.
    last_listing: Option<Instant>,
}

impl<'a> PlateJob<'a> {
    /// Makes a job that writes `source` into the plate at `destination`.
    ///
    /// The options `name` and `attrs` apply to the plate. All others apply to each image.
    pub fn new(
        source: PlateSource<'a>,
        destination: impl Into<Address>,
        illumination: Option<Illumination>,
        options: Options,
    ) -> Result<Self> {
        Self::with_settings(
            source,
            destination,
            ConvertSettings::new(ConvertMode::Convert, illumination, options),
        )
    }

    pub(crate) fn with_settings(
        source: PlateSource<'a>,
        destination: impl Into<Address>,
        settings: ConvertSettings,
    ) -> Result<Self> {
        let location = zarr_destination(destination)?;
        if source.kind == PlateOrigin::Stored
            && std::iter::successors(location.parent(), Location::parent)
                .any(|above| above.to_string() == source.origin)
        {
            refuse!(location, "the destination is inside the source plate. Choose a path outside it");
        }
        if let Some(problem) = source.incomplete.as_ref().filter(|_| location.to_string() != source.origin) {
            refuse!("{problem}, or choose the others with wells");
        }
        Self::with_destination(source, PlateDestination::open(location, &settings.options)?, settings)
    }

    pub(super) fn with_destination(
        mut source: PlateSource<'a>,
        destination: PlateDestination,
        mut settings: ConvertSettings,
    ) -> Result<Self> {
        let options = &mut settings.options;
        if source.kind == PlateOrigin::Microscope {
            options.refuse_any(&["axes"], "a microscope's folder")?;
            let names_z = match &options.metadata.scale {
                Some(PerAxis::ByName(scales)) => scales.iter().any(|(axis, _)| *axis == AxisName::Z),
                other => other.is_some(),
            };
            if let Some(problem) = source.spacing_mismatch.as_ref().filter(|_| !names_z) {
                refuse!(
                    "{problem}, but an image has only one scale. To store the planes anyway, set the \
                     scale of z"
                );
            }
        }
        (options.metadata.version, options.metadata.name) = (Some(destination.version), None);
        let attrs = options.metadata.attrs.take().unwrap_or_default();
        if let Some(key) =
            attrs.keys().find(|key| *key == "plate" || !foreign_attributes(&attrs).contains_key(*key))
        {
            refuse!("attrs can't set {key:?}, which is reserved for the plate's metadata. Use another key");
        }
        source.extras.attributes.extend(attrs);
        if let Some(Plate { layout, .. }) = &destination.existing {
            source.wells.iter_mut().for_each(|source| source.well = layout.spelled(&source.well));
        }
        let mut names = source.wells.iter().flat_map(|well| &well.images).map(|(member, _)| &member.path);
        if destination.version != Version::V0_6
            && source.version == Some(Version::V0_6)
            && let Some(name) = names.find(|name| !name.chars().all(|c| c.is_ascii_alphanumeric()))
        {
            refuse!(
                source.origin,
                "only version 0.6 allows an image in a well to be named {name:?}. Set version to 0.6"
            );
        }
        let wells = source.wells.iter().enumerate();
        let images = wells
            .flat_map(|(well, source)| (0..source.images.len()).map(move |image| (well, image)))
            .collect();
        Ok(Self { source, destination, settings, images })
    }

    /// Plans the job, and then writes the wells. A well is listed only once all its images are complete.
    pub fn run(&self, monitor: &mut dyn Monitor) -> Result<Summary> {
        self.run_plans(&self.plan(monitor)?, monitor)
    }

    /// Checks the job, and returns the plan of each image, without writing pixels.
    ///
    /// When resuming, an image that looks finished gets `None`.
    pub fn plan(&self, monitor: &mut dyn Monitor) -> Result<Vec<Option<Plan>>> {
        self.plan_with(&self.settings, monitor)
    }

    pub(crate) fn run_plans(&self, plans: &[Option<Plan>], monitor: &mut dyn Monitor) -> Result<Summary> {
        let write = || {
            let summary = self.write(plans, monitor)?;
            self.destination.copy_other_nodes(&self.source, &self.settings.options).map(|()| summary)
        };
        let summary = Consolidation::after(&self.destination.location, self.images.len(), write)?;
        report_clipping(&summary, monitor).map(|()| summary)
    }

    pub(super) fn image(&self, number: usize) -> (&WellContent<'a>, Location) {
        let (well, image) = self.images[number];
        let WellSource { well, images, .. } = &self.source.wells[well];
        let (member, content) = &images[image];
        (content, member.within(&self.destination.location, well))
    }

    fn open(&self, number: usize) -> Result<(Series<'a>, Location)> {
        let (content, destination) = self.image(number);
        let (options, is_listed) = (&self.settings.options, self.source.kind == PlateOrigin::Listed);
        let series = content.open(options.encoding.fill_value)?;
        let may_exist = options.write.overwrite || options.write.resume.is_some();
        let kept = (may_exist && options.write.children != Some(Children::Drop)).then_some(&destination);
        Ok((if is_listed { series.with_default_tables(kept)? } else { series }, destination))
    }

    pub(super) fn batch<'r>(&'r self, settings: &'r ConvertSettings) -> Batch<'r, 'a> {
        let (origin, root, count) = (&self.source.origin, &self.destination.location, self.images.len());
        Batch { settings, origin, root, count, open: Box::new(|number| self.open(number)) }
    }

    /// Plans each image, checks the plate as a whole, and sends the notices.
    pub(super) fn plan_with(
        &self,
        settings: &ConvertSettings,
        monitor: &mut dyn Monitor,
    ) -> Result<Vec<Option<Plan>>> {
        let plans = self.batch(settings).plan(monitor)?;
        self.check_acquisitions()?;
        self.check_copies()?;
        let notices = self.check_shapes(&plans)?.into_iter().chain(self.kept_images_notice()?);
        self.source.notices.iter().cloned().chain(notices).try_for_each(|notice| monitor.notice(&notice))?;
        Ok(plans)
    }

    /// Checks that the tables and other nodes of the plate and its wells can be copied.
    fn check_copies(&self) -> Result<()> {
        let PlateSource { extras, wells, others, .. } = &self.source;
        let tables =
            wells.iter().map(|well| &well.extras).chain([extras]).filter_map(|extras| extras.tables.clone());
        let tables = tables.filter(|_| self.settings.options.write.children != Some(Children::Drop));
        let all =
            Vec::from_iter(tables.map(|it| Subtree::new(it, String::new())).chain(others.iter().cloned()));
        let Some(first) = all.first() else { return Ok(()) };
        first.from.each(&all, |subtree| subtree.check(self.destination.version)).map(drop)
    }

    /// Returns a notice if the wells will differ in shape. For a microscope's folder, that is an error
    /// unless the job overwrites.
    fn check_shapes(&self, plans: &[Option<Plan>]) -> Result<Option<String>> {
        let planned = plans.iter().zip(&self.images).filter_map(|(plan, &(well, _))| {
            Some((&self.source.wells[well].well, plan.as_ref()?.shapes.clone()))
        });
        let other = self.destination.existing.as_ref().and_then(|plate| {
            let well = plate.wells().iter().find(|well| !self.source.wells().any(|own| own == *well))?;
            let image = plate.images(well).map(|all| all.first().map(|first| Image::open(first, None)));
            let shapes =
                |image: Image| Vec::from_iter(image.levels().iter().map(|level| level.info().shape.clone()));
            Some(image.transpose()?.flatten().map(|image| (well, shapes(image))))
        });
        let other = if_usable(other.transpose())?.flatten();
        let mut all = other.into_iter().chain(planned).filter(|_| self.source.kind != PlateOrigin::Stored);
        let Some((first, shapes)) = all.next() else { return Ok(None) };
        let Some((well, own)) = all.find(|(_, own)| *own != shapes) else { return Ok(None) };
        let problem = format!(
            "{}: the well {well} has the shape {:?} and {} levels, but {first} has {:?} and {}. Viewers lay \
             out a plate by its first well",
            self.destination.location,
            own[0],
            own.len(),
            shapes[0],
            shapes.len()
        );
        if self.source.kind == PlateOrigin::Microscope && !self.settings.options.write.overwrite {
            refuse!("{problem}, so write all wells from one folder and with the same options");
        }
        Ok(Some(problem))
    }

    /// Checks that each new image names its acquisition, if the plate has several.
    fn check_acquisitions(&self) -> Result<()> {
        let Some(plate) =
            self.destination.existing.as_ref().filter(|plate| plate.layout.acquisitions().count() > 1)
        else {
            return Ok(());
        };
        for WellSource { well, images, .. } in &self.source.wells {
            let listed =
                plate.group(well)?.as_ref().map(WellImageEntry::all).transpose()?.unwrap_or_default();
            let is_known = |new: &WellImageEntry| {
                new.rest.contains_key("acquisition") || listed.iter().any(|old| old.path == new.path)
            };
            if !images.iter().all(|(new, _)| is_known(new)) {
                refuse!(
                    self.destination.location,
                    "this plate has several acquisitions, and the new images of {well} belong to none of \
                     them. Write another plate, or add the images with ngio"
                );
            }
        }
        Ok(())
    }

    /// Returns a notice if an overwritten well keeps images that the source doesn't replace.
    fn kept_images_notice(&self) -> Result<Option<String>> {
        let Some(plate) =
            self.destination.existing.as_ref().filter(|_| self.settings.options.write.overwrite)
        else {
            return Ok(None);
        };
        let mut wells = Vec::<&Well>::new();
        let groups = plate.node.location.each(&self.source.wells, |source| plate.group(&source.well))?;
        for (source, group) in self.source.wells.iter().zip(groups) {
            let members = group.as_ref().map(WellImageEntry::all).transpose()?.unwrap_or_default();
            let is_replaced =
                |old: &WellImageEntry| source.images.iter().any(|(new, _)| new.path == old.path);
            wells.extend((!members.iter().all(is_replaced)).then_some(&source.well));
        }
        let root = &self.destination.location;
        Ok((!wells.is_empty()).then(|| {
            format!("{root}: these wells keep further images, which are not replaced: {}", list_wells(wells))
        }))
    }

    fn write(&self, plans: &[Option<Plan>], monitor: &mut dyn Monitor) -> Result<Summary> {
        let unwritten = self.source.wells.iter().map(|well| well.images.len()).collect();
        let backlog =
            Mutex::new(Backlog { unwritten, unlisted: Vec::new(), last_listing: Some(Instant::now()) });
        let done = |number: usize| {
            let (well, mut backlog) = (self.images[number].0, backlog.lock());
            backlog.unwritten[well] -= 1;
            if backlog.unwritten[well] == 0 {
                backlog.unlisted.push(well);
            }
            if backlog.last_listing.take_if(|last| last.elapsed() > LISTING_INTERVAL).is_some() {
                let wells = backlog.unlisted.clone();
                MutexGuard::unlocked(&mut backlog, || self.register_wells(&wells))?;
                backlog.unlisted.drain(..wells.len());
                backlog.last_listing = Some(Instant::now());
            }
            Ok(())
        };
        let written = self.batch(&self.settings).run(plans, 1, monitor, done);
        let Backlog { unwritten, unlisted, .. } = backlog.into_inner();
        let listed = self.register_wells(&unlisted);
        let summary =
            written.map_err(|error| match unwritten.iter().filter(|&&count| count == 0).count() {
                0 => error,
                finished => error.with_note(&format!(
                    "{finished} of {} wells are finished, and resume skips them",
                    unwritten.len()
                )),
            })?;
        listed.map(|()| summary)
    }

    /// Adds the wells with these indices to the plate's list.
    pub(super) fn register_wells(&self, wells: &[usize]) -> Result<()> {
        let wells = Vec::from_iter(wells.iter().map(|&well| &self.source.wells[well]));
        if wells.is_empty() {
            Ok(())
        } else {
            self.destination.register_wells(&self.source, &wells, &self.settings.options)
        }
    }
}

//! Writing a plate.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::destination::Destination;
use super::metadata::Member;
use super::source::{Content, Kind, PlateSource};
use super::well::in_words;
use super::{Plate, Well};
use crate::commit::Occupant;
use crate::convert::{Checked, Conversion, Original, Purpose, Recipe, report_clipping};
use crate::error::{Error, ErrorKind, Result, refuse};
use crate::illumination::Illumination;
use crate::ngff::foreign_attributes;
use crate::read::Image;
use crate::runtime::{Monitor, Share};
use crate::source::Source;
use crate::store::Location;
use crate::write::{Job, Options, Preview, Summary};

/// The list is rewritten whole, so doing that for each small well would take quadratic time.
const LISTING_PAUSE: Duration = Duration::from_secs(1);

/// Wells to write into a plate, which is made if need be. Its other wells stay as they are.
#[must_use]
pub struct PlateJob<'a> {
    source: PlateSource<'a>,
    destination: Destination,
    recipe: Recipe,
    /// For each image, the number of its well and its number there.
    images: Vec<(usize, usize)>,
}

/// The wells that are on their way onto the list.
struct Backlog {
    /// For each well, how many of its images are yet to be written.
    unwritten: Vec<usize>,
    unlisted: Vec<usize>,
    last_listing: Instant,
}

impl<'a> PlateJob<'a> {
    /// `name` and `attrs` of the `options` are the plate's, and the others are for each image.
    pub fn new(
        source: PlateSource<'a>,
        destination: impl AsRef<Path>,
        illumination: Option<Illumination>,
        options: Options,
    ) -> Result<Self> {
        Self::by(source, destination.as_ref(), Recipe { purpose: Purpose::Convert, illumination, options })
    }

    pub(super) fn by(mut source: PlateSource<'a>, destination: &Path, mut recipe: Recipe) -> Result<Self> {
        let options = &mut recipe.options;
        if source.kind == Kind::Microscope {
            options.refuse_any(&["axes"], "a microscope's folder")?;
        }
        let destination = Destination::claim(Location::to_write(destination)?, options.version)?;
        options.version = Some(destination.version);
        source.layout.rest.extend(options.name.take().map(|name| ("name".into(), name.into())));
        let attrs = options.attrs.take().unwrap_or_default();
        if let Some(key) =
            attrs.keys().find(|key| *key == "plate" || !foreign_attributes(&attrs).contains_key(*key))
        {
            refuse!("attrs can't set {key:?}, which describes the plate. Use another key");
        }
        source.extras.attributes.extend(attrs);
        if let Some(Plate { layout, .. }) = &destination.earlier {
            source.wells.iter_mut().for_each(|source| source.well = layout.spelled(&source.well));
        }
        let wells = source.wells.iter().enumerate();
        let images = wells
            .flat_map(|(well, source)| (0..source.images.len()).map(move |image| (well, image)))
            .collect();
        Ok(Self { source, destination, recipe, images })
    }

    /// Checks all that can be checked, and then writes well after well. Each appears whole or not at all.
    pub fn run(&self, monitor: &mut dyn Monitor) -> Result<Summary> {
        let previews = self.check(&self.recipe, monitor)?;
        let summary = self.write(&previews, 1, monitor)?;
        report_clipping(&summary, monitor).map(|()| summary)
    }

    fn image(&self, number: usize) -> (&Content<'a>, Location) {
        let (well, image) = self.images[number];
        let (well, (member, content)) =
            (&self.source.wells[well].well, &self.source.wells[well].images[image]);
        (content, member.within(&self.destination.location, well))
    }

    fn open(&self, number: usize) -> Result<(Original<'a>, Location)> {
        let (content, destination) = self.image(number);
        Ok((self.source.original(content, &destination, &self.recipe.options)?, destination))
    }

    fn converting<T>(&self, recipe: &Recipe, act: impl FnOnce(Conversion<'_, 'a>) -> Result<T>) -> Result<T> {
        let (origin, whole, count) = (&self.source.origin, &self.destination.location, self.images.len());
        act(Conversion { recipe, origin, whole, count, open: &|number| self.open(number) })
    }

    /// Plans each image, and tells the user what they should know of the whole.
    fn check(&self, recipe: &Recipe, monitor: &mut dyn Monitor) -> Result<Vec<Option<Preview>>> {
        let Checked { previews, .. } = self.converting(recipe, |conversion| {
            let checked = conversion.check(monitor)?;
            conversion.judge(&checked, monitor).map(|()| checked)
        })?;
        let notices = self.unlike_wells(&previews)?.into_iter().chain(self.kept_images()?);
        self.source.notices.iter().cloned().chain(notices).try_for_each(|notice| monitor.notice(&notice))?;
        Ok(previews)
    }

    /// What to say if the wells will differ in shape. A microscope's are not allowed to.
    fn unlike_wells(&self, previews: &[Option<Preview>]) -> Result<Option<String>> {
        let planned = previews.iter().zip(&self.images).filter_map(|(preview, &(well, _))| {
            Some((&self.source.wells[well].well, preview.as_ref()?.shapes.clone()))
        });
        let other = self.destination.earlier.as_ref().and_then(|plate| {
            let well = plate.wells().iter().find(|well| !self.source.wells().any(|own| own == *well))?;
            let image = Image::open(plate.images(well).ok()?.first()?, None).ok()?;
            Some((
                well,
                Vec::from_iter(image.levels().iter().map(|level| level.info().shape.as_slice().into())),
            ))
        });
        let mut all = other.into_iter().chain(planned).filter(|_| self.source.kind != Kind::Stored);
        let Some((first, shapes)) = all.next() else { return Ok(None) };
        let Some((well, own)) = all.find(|(_, own)| *own != shapes) else { return Ok(None) };
        let problem = format!(
            "{}: the well {well} has the shape {:?} and {} levels, but {first} has {:?} and {}. Viewers lay out a plate by its first well",
            self.destination.location,
            own[0],
            own.len(),
            shapes[0],
            shapes.len()
        );
        if self.source.kind == Kind::Microscope && !self.recipe.options.overwrite {
            refuse!("{problem}, so write all wells from one folder and with the same options");
        }
        Ok(Some(problem))
    }

    /// What to say if an overwrite leaves images in its wells that it doesn't replace.
    fn kept_images(&self) -> Result<Option<String>> {
        let Some(plate) = self.destination.earlier.as_ref().filter(|_| self.recipe.options.overwrite) else {
            return Ok(None);
        };
        let mut wells = Vec::<&Well>::new();
        for source in &self.source.wells {
            let members =
                plate.group(&source.well)?.as_ref().map(Member::all).transpose()?.unwrap_or_default();
            let is_replaced = |old: &Member| source.images.iter().any(|(new, _)| new.path == old.path);
            wells.extend((!members.iter().all(is_replaced)).then_some(&source.well));
        }
        let root = &self.destination.location;
        Ok((!wells.is_empty()).then(|| {
            format!("{root}: these wells keep further images, which are not replaced: {}", in_words(wells))
        }))
    }

    fn write(
        &self,
        previews: &[Option<Preview>],
        sharers: usize,
        monitor: &mut dyn Monitor,
    ) -> Result<Summary> {
        let unwritten = self.source.wells.iter().map(|well| well.images.len()).collect();
        let backlog = Mutex::new(Backlog { unwritten, unlisted: Vec::new(), last_listing: Instant::now() });
        let done = |number: usize| {
            let (well, mut backlog) = (self.images[number].0, backlog.lock());
            backlog.unwritten[well] -= 1;
            if backlog.unwritten[well] == 0 {
                backlog.unlisted.push(well);
            }
            if backlog.last_listing.elapsed() > LISTING_PAUSE {
                self.list(&backlog.unlisted)?;
                (backlog.unlisted, backlog.last_listing) = (Vec::new(), Instant::now());
            }
            Ok(())
        };
        let written =
            self.converting(&self.recipe, |conversion| conversion.run(previews, sharers, monitor, done));
        let Backlog { unwritten, unlisted, .. } = backlog.into_inner();
        let listed = self.list(&unlisted);
        let summary =
            written.map_err(|error| match unwritten.iter().filter(|&&count| count == 0).count() {
                0 => error,
                finished => error.noting(&format!(
                    "{finished} of {} wells are finished, and resume skips them",
                    unwritten.len()
                )),
            })?;
        if !listed? {
            let root = &self.destination.location;
            monitor.notice(&format!(
                "{root}: this file system has no locks. If other processes add wells meanwhile, run once more \
                 with resume when all have ended, so that each well is listed"
            ))?;
        }
        Ok(summary)
    }

    /// Lists the wells with these numbers, and says whether that was safe from other writers.
    fn list(&self, wells: &[usize]) -> Result<bool> {
        let wells = Vec::from_iter(wells.iter().map(|&well| &self.source.wells[well]));
        if wells.is_empty() {
            Ok(true)
        } else {
            self.destination.list(&self.source, &wells, self.recipe.options.sync)
        }
    }
}

/// The steps of a job that someone else schedules. They serve the Python package, and are not stable.
#[doc(hidden)]
impl<'a> PlateJob<'a> {
    /// Checks the job, and returns the number and the bytes of each well that has work left.
    pub fn share_out(&self, monitor: &mut dyn Monitor) -> Result<Vec<(usize, u64)>> {
        let mut sizes = vec![0; self.source.wells.len()];
        for (preview, &(well, _)) in self.check(&self.recipe, monitor)?.iter().zip(&self.images) {
            sizes[well] += preview.as_ref().map_or(0, |preview| preview.pixel_bytes);
        }
        Ok(sizes.into_iter().enumerate().filter(|&(_, bytes)| bytes > 0).collect())
    }

    /// Runs it as a part of a job that has been checked, and as one of `sharers` in this process.
    pub fn run_part(&self, sharers: usize, monitor: &mut dyn Monitor) -> Result<Summary> {
        let checked = self.converting(&self.recipe, |conversion| conversion.check(monitor))?;
        self.write(&checked.previews, sharers, monitor)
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
            if !matches!(Occupant::of(&image)?, Occupant::Image(_)) {
                let problem = "this process doesn't see what a worker wrote there. Write to a disk that all of them share";
                return Err(Error::new(ErrorKind::Io, problem).about(image));
            }
        }
        if raw && self.recipe.illumination.is_some() {
            let Options { memory, temp_dir, threads, .. } = self.recipe.options.clone();
            let options = Options { memory, temp_dir, threads, ..Options::default() };
            let recipe = &Recipe { purpose: Purpose::InPlace, options, ..self.recipe.clone() };
            let open = &|number| {
                let (_, image) = self.image(number);
                Ok((Original::open(image.path(), None)?, image))
            };
            let conversion = Conversion { recipe, origin: &self.source.origin, whole: root, count, open };
            let previews = conversion.check(&mut ())?.previews;
            parts.push(conversion.run(&previews, 1, &mut Share(monitor, 50..100), |_| Ok(()))?);
        }
        self.list(&Vec::from_iter(0..self.source.wells.len()))?;
        report_clipping(&Summary::of_parts(root.path(), parts), monitor)
    }
}

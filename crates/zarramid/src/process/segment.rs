//! Segmenting an image block by block, into labels whose ids are unique in the whole.
//!
//! Each block's labels are kept as they come. When all are there, objects are joined across the
//! borders and numbered, and the blocks are written as a label image with their final ids.

use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use serde_json::{Value, json};

use super::mapped::unfit;
use super::provisional::{Provisional, kept_region};
use super::stitch::{Numbering, Objects, joins};
use super::turnstile::Turnstile;
use super::{BlockFunction, Cutting, Mapped, Position, Tiling};
use crate::commit::Site;
use crate::error::{Error, ErrorKind, Result, refuse};
use crate::grid::Region;
use crate::ngff::{AxisName, Description, LabelDisplay};
use crate::pixel::{Buffer, DType, Fill, Scalar, View, with_type};
use crate::read::{Array, Image};
use crate::runtime::{Crew, Monitor};
use crate::source::{InMemory, Source, SourceInfo, check_current, load};
use crate::store::Location;
use crate::write::{Job, Options, PerAxis, Prelude, Preview, Summary};

/// What is segmented, and in which blocks.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Segmentation {
    /// The one channel that the function gets, without the c axis. By default it gets all.
    pub channel: Option<ChannelChoice>,
    /// The level that the function gets, and that the labels start at.
    pub level: usize,
    /// On the image's axes without c. A table is the image's own, whatever path it is given with.
    pub blocks: Option<Cutting>,
    /// On the image's axes without c.
    pub halo: PerAxis<i64>,
    /// Whether an object that crosses a border gets one id.
    pub stitch: bool,
    /// The type of the stored ids.
    pub dtype: DType,
    /// The most calls that run at once.
    pub concurrency: Option<i64>,
}

/// One of an image's channels.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ChannelChoice {
    /// From 0.
    Number(usize),
    /// Its label, or else its `wavelength_id`.
    Name(String),
}

impl Segmentation {
    /// The number of its channel, if it has one, in `image`.
    pub(crate) fn channel_in(&self, image: &Image) -> Result<Option<usize>> {
        let (path, names) = (image.path().display(), image.description().channel_labels(&image.info().shape));
        match &self.channel {
            None => Ok(None),
            Some(ChannelChoice::Number(number)) if *number < names.len() => Ok(Some(*number)),
            Some(ChannelChoice::Number(number)) => {
                refuse!(
                    "{path}: it has no channel {number}. Give one from 0 to {}",
                    names.len().saturating_sub(1)
                )
            }
            Some(ChannelChoice::Name(name)) => match names.iter().position(|own| own == name).or_else(|| {
                image.description().channels.iter().position(|own| own.wavelength_id() == Some(name))
            }) {
                None => refuse!("{path}: it has no channel {name:?}, only {names:?}. Name one of those"),
                number => Ok(number),
            },
        }
    }
}

impl Default for Segmentation {
    fn default() -> Self {
        Self {
            channel: None,
            level: 0,
            blocks: None,
            halo: PerAxis::All(0),
            stitch: false,
            dtype: DType::UInt32,
            concurrency: None,
        }
    }
}

/// Writes the label image `name` from what `function` returns for each block of `image`.
///
/// The ids are consecutive from 1, in the order in which the objects first appear. A write that is
/// resumed calls the function only for the blocks that it lacks.
pub fn segment(
    function: &dyn BlockFunction,
    image: &Image,
    name: &str,
    settings: &Segmentation,
    options: Options,
    monitor: &mut dyn Monitor,
) -> Result<Summary> {
    with_job(function, image, name, settings, options, |job, recipe, prelude| {
        job.run_after(recipe, monitor, prelude)
    })
}

/// Refuses what [`segment`] would before it calls the function. `None` if the labels are finished.
pub(crate) fn preview_segment(
    function: &dyn BlockFunction,
    image: &Image,
    name: &str,
    settings: &Segmentation,
    options: Options,
) -> Result<Option<Preview>> {
    with_job(function, image, name, settings, options, |job, _, _| job.preview())
}

/// Calls `act` with the job that writes the labels, all that decides them, and the step that makes them.
fn with_job<T>(
    function: &dyn BlockFunction,
    image: &Image,
    name: &str,
    settings: &Segmentation,
    options: Options,
    act: impl FnOnce(Job, Value, &Prelude) -> Result<T>,
) -> Result<T> {
    let segmenter = Segmenter::new(function, image, settings)?;
    let Segmenter { labels, tiling, .. } = &segmenter;
    let (zero, renumber) =
        (Fill::new(settings.dtype, Scalar::Int(0))?, Arc::new(Renumber { tiling, done: OnceLock::new() }));
    let blank = InMemory::new(zero.repeated(&labels.shape)).described(labels.description.clone());
    let mut source = Mapped::new(renumber.clone(), Arc::new(blank), tiling.with_thin_halo(), None, None)?;
    source.info.files = labels.files.clone();
    source.info.reader_memory +=
        tiling.largest() * segmenter.channels.len() * 2 * segmenter.level.info().dtype.size();

    let recipe = json!({"tiling": tiling, "level": settings.level, "channel": settings.channel_in(image)?});
    let job = Job::labels(source, image.address(), name, LabelDisplay::default(), options);
    act(job, recipe, &|site, crew| {
        let done = segmenter.run(site, crew)?;
        renumber.done.get_or_init(|| done);
        Ok(())
    })
}

struct Segmenter<'a> {
    function: &'a dyn BlockFunction,
    settings: &'a Segmentation,
    level: &'a Array,
    channel_axis: Option<usize>,
    channels: std::ops::Range<usize>,
    /// The level without its channel axis.
    labels: SourceInfo,
    tiling: Tiling,
    turnstile: Turnstile,
}

impl<'a> Segmenter<'a> {
    fn new(function: &'a dyn BlockFunction, image: &'a Image, settings: &'a Segmentation) -> Result<Self> {
        let (path, levels) = (image.path().display(), image.levels());
        let Some(level) = levels.get(settings.level) else {
            refuse!("{path}: it has no level {}. Give one from 0 to {}", settings.level, levels.len() - 1);
        };
        let info = level.info();
        let (channel_axis, count) =
            (info.description.position(AxisName::C), info.description.channel_count(&info.shape));
        let channel = settings.channel_in(image)?;
        if settings.dtype.is_float() || settings.dtype == DType::Bool {
            return Err(Error::new(
                ErrorKind::Type,
                format!("ids can't be {}. Set dtype to an integer type", settings.dtype),
            ));
        }

        let mut labels = SourceInfo { dtype: settings.dtype, ..info.clone() };
        labels.description = Description { axes: labels.description.axes, ..Description::default() };
        let (mut blocks, mut halo) = (settings.blocks.clone(), settings.halo.clone());
        if let Some(Cutting::Table(owner, _)) = &mut blocks {
            *owner = image.address();
        }
        if let Some(axis) = channel_axis {
            labels.shape.remove(axis);
            labels.block.remove(axis);
            labels.description.axes.remove(axis);
            // They may have a value for c, which is never cut.
            let shape = blocks
                .iter_mut()
                .filter_map(|blocks| if let Cutting::Shape(shape) = blocks { Some(shape) } else { None });
            for given in shape.chain([&mut halo]) {
                match given {
                    PerAxis::InOrder(values) if values.len() == info.shape.len() => _ = values.remove(axis),
                    PerAxis::ByName(values) => values.retain(|(name, _)| *name != AxisName::C),
                    _ => {}
                }
            }
        }
        let tiling = Tiling::new(&labels, blocks.as_ref(), &halo)?;
        if settings.stitch && tiling.halo.iter().all(|&halo| halo == 0) {
            refuse!(
                "blocks can be stitched only where they overlap. Set halo to at least 1; an object's size is best"
            );
        }
        let channels = channel.map_or(0..count, |channel| channel..channel + 1);
        Ok(Self {
            function,
            settings,
            level,
            channel_axis,
            channels,
            labels,
            tiling,
            turnstile: Turnstile::new(settings.concurrency)?,
        })
    }

    /// Segments the blocks that no run has kept, and numbers the objects. Returns each block's file.
    fn run(&self, site: &Site, crew: &Crew) -> Result<(Vec<Location>, Numbering)> {
        let (tiling, kept) = (&self.tiling, site.kept_blocks()?);
        let block = |number: usize| {
            let earlier = kept.get(&number).into_iter().flatten().map(|file| {
                Ok(Provisional::load(file, kept_region(tiling, number))?
                    .map(|block| (file.clone(), block.firsts)))
            });
            let earlier = earlier.filter_map(Result::transpose).next();
            let done = earlier.unwrap_or_else(|| self.segment(number, site))?;
            crew.advance(tiling.position(number).region.volume() * self.labels.dtype.size());
            Ok(done)
        };
        let (files, firsts): (Vec<_>, Vec<_>) = crew.map_in_order(tiling.count(), block)?.into_iter().unzip();
        check_current(self.level)?;

        let stitch = |a: usize| {
            crew.check()?;
            let (ours, mut found) = (reload(tiling, &files, a)?, Vec::new());
            for b in tiling.touching(&ours.region).into_iter().filter(|&b| b > a) {
                let pairs = joins(tiling, (a, &ours), (b, &reload(tiling, &files, b)?));
                found.extend(pairs.into_iter().map(|(ours, theirs)| [(a, ours), (b, theirs)]));
            }
            Ok(found)
        };
        let stitched = 0..if self.settings.stitch { tiling.count() } else { 0 };
        let mut objects = Objects::new(firsts);
        stitched
            .into_par_iter()
            .map(stitch)
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten()
            .for_each(|pair| objects.join(pair));

        let (numbering, dtype) = (objects.number(), self.settings.dtype);
        if dtype.integer_range().is_some_and(|(_, highest)| i128::from(numbering.count) > highest) {
            refuse!(
                "there are {} objects, and ids of {dtype} don't go that high. Set a larger dtype",
                numbering.count
            );
        }
        Ok((files, numbering))
    }

    /// Calls the function for a block, and keeps the result.
    fn segment(&self, number: usize, site: &Site) -> Result<(Location, Vec<u64>)> {
        let (position, mut buffer, mut result) = (self.tiling.position(number), Buffer::default(), None);
        let with_channels = |region: &Region| {
            let mut ranges = Vec::from_iter(region.ranges());
            self.channel_axis.into_iter().for_each(|axis| ranges.insert(axis, self.channels.clone()));
            Region::from_iter(ranges)
        };
        let (info, outer) = (self.level.info(), with_channels(&position.outer));
        load(&mut *self.level.reader(), info, &outer, &mut buffer)?;
        let given = match self.settings.channel {
            Some(_) => position.clone(),
            None => Position { region: with_channels(&position.region), outer, ..position.clone() },
        };
        self.turnstile.pass(|| {
            self.function.call(
                &given,
                &View::dense(&buffer, info.dtype, given.outer.shape()),
                &mut |labels| {
                    result = Some(Provisional::new(&self.tiling, &position, labels)?);
                    Ok(())
                },
            )
        })?;
        let block =
            result.ok_or_else(|| unfit(ErrorKind::Invalid, &position, "nothing. Deliver labels".into()))?;
        let file = site.block_file(number);
        block.save(&file, &site.workspace)?;
        Ok((file, block.firsts))
    }
}

fn reload(tiling: &Tiling, files: &[Location], number: usize) -> Result<Provisional> {
    let lost = || {
        Error::new(ErrorKind::Io, "it has changed since it was written. Check the storage")
            .about(&files[number])
    };
    Provisional::load(&files[number], kept_region(tiling, number))?.ok_or_else(lost)
}

/// Gives each block with its final ids, once those are known.
struct Renumber<'a> {
    tiling: &'a Tiling,
    done: OnceLock<(Vec<Location>, Numbering)>,
}

impl BlockFunction for Renumber<'_> {
    #[allow(clippy::unnecessary_cast)]
    fn call(
        &self,
        position: &Position,
        blank: &View,
        deliver: &mut dyn FnMut(&View) -> Result<()>,
    ) -> Result<()> {
        let (files, numbering) = self.done.get().expect("the labels are written after the segmentation");
        let (block, dtype) = (reload(self.tiling, files, position.number)?, blank.dtype());
        let ids = block.ids.iter().map(|&own| numbering.id(position.number, own));
        with_type!(dtype, T =>
            integer: deliver(&View::dense(bytemuck::cast_slice(&Vec::from_iter(ids.map(|id| id as T))), dtype, &block.region.shape)),
            float: unreachable!("ids can't be {}", std::any::type_name::<T>()))
    }
}

//! Segmenting an image block by block, into labels whose ids are unique in the whole.
//!
//! Each block's labels are kept as they come. When all are there, objects are joined across the
//! borders and numbered, and the blocks are written as a label image with their final ids.

use std::sync::Arc;

use serde_json::json;

use super::segmenter::{Renumber, Segmenter};
use super::{BlockFunction, Cutting, Mapped};
use crate::commit::Journal;
use crate::error::{Result, refuse};
use crate::ngff::{LABELS, LabelDisplay, check_label_name, record::SEGMENTATION};
use crate::pixel::{DType, Fill, Scalar};
use crate::read::Image;
use crate::runtime::{Monitor, default_budget};
use crate::source::{InMemory, Source};
use crate::store::Location;
use crate::write::{Job, Options, PerAxis, Preview, Resume, Summary};
use crate::zarr::Attributes;

/// What is segmented, and in which blocks.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Segmentation {
    /// The one channel that the function gets, without the c axis. By default it gets all.
    pub channel: Option<ChannelChoice>,
    /// The level that the function gets, and that the labels start at.
    pub level: usize,
    /// On the image's axes without c. A table is the image's own, whatever path it is given with.
    /// By default, and on axes that a mapping leaves out, they reach through z as far as the memory budget allows.
    pub blocks: Option<Cutting>,
    /// On the image's axes without c. By default 32 on each axis that is cut into blocks longer than 1, and none for a table.
    pub halo: Option<PerAxis<i64>>,
    /// Whether an object that crosses a border gets one id. By default it does if there is a halo, and no table.
    pub stitch: Option<bool>,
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
            halo: None,
            stitch: None,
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
    with_job(function, image, name, settings, options, |job| job.run(monitor))
}

/// Refuses what [`segment`] would before it calls the function. `None` if the labels are finished.
pub(crate) fn preview_segment(
    function: &dyn BlockFunction,
    image: &Image,
    name: &str,
    settings: &Segmentation,
    options: Options,
) -> Result<Option<Preview>> {
    with_job(function, image, name, settings, options, |job| job.preview())
}

/// Calls `act` with the job that makes and writes the labels.
fn with_job<T>(
    function: &dyn BlockFunction,
    image: &Image,
    name: &str,
    settings: &Segmentation,
    options: Options,
    act: impl FnOnce(Job) -> Result<T>,
) -> Result<T> {
    check_label_name(name)?;
    let destination = Location::new(image.address())?.join(LABELS).join(name);
    let earlier = if options.resume.is_some() { Journal::of(&destination)? } else { None };
    // The blocks that a write has kept were sized for its own budget.
    let budget = earlier.and_then(|earlier| earlier.work.plan["budget"].as_u64());
    let budget = budget.map_or(options.memory.unwrap_or_else(default_budget), |budget| budget as usize);
    let segmenter =
        Segmenter::new(function, image, settings, budget, options.resume == Some(Resume::Unnamed))?;
    let Segmenter { labels, tiling, .. } = &segmenter;

    let zero = Fill::new(settings.dtype, Scalar::Int(0))?;
    let blank = InMemory::new(zero.repeated(&labels.shape)).described(labels.description.clone());
    let mut source =
        Mapped::new(Arc::new(Renumber(&segmenter)), Arc::new(blank), tiling.with_thin_halo(), None, None)?;
    (source.info.origin, source.info.files) = (labels.origin.clone(), labels.files.clone());
    source.info.array = labels.array.clone();
    source.info.reader_memory += tiling.largest() * segmenter.input_bytes;

    let mut recipe =
        json!({"tiling": tiling, "level": settings.level, "channel": settings.channel_in(image)?});
    if segmenter.follows_budget {
        recipe["budget"] = budget.into();
    }
    let history = Attributes::from_iter([(SEGMENTATION.into(), segmenter.record.clone())]);
    let job = Job::labels(source, image.address(), name, LabelDisplay::default(), options);
    act(job.after(&segmenter, recipe, history))
}

//! The entry points of a segmentation, and the job that writes its labels.

use std::sync::Arc;

use serde_json::json;

use super::input::SegmentInput;
use super::segmenter::{Renumber, Segmenter};
use super::settings::Segmentation;
use super::worker::SegmentScheduler;
use crate::base::{Fill, Monitor, Result, Scalar, default_budget};
use crate::formats::{InMemory, Source};
use crate::ops::{BlockFunction, Mapped};
use crate::pyramid::{Job, Options, Plan, Resume, Summary};
use crate::storage::Location;
use crate::workflows::open::Image;
use crate::zarr::{Attributes, Journal, LABELS, LabelDisplay, SEGMENTATION, check_label_name};

/// Calls `function` on each block of `image`, and writes the results as the label image `name`.
///
/// Ids are consecutive from 1, in the order in which the objects first appear. A resumed write calls the
/// function only for the missing blocks.
pub fn segment(
    function: &dyn BlockFunction,
    image: &Image,
    name: &str,
    settings: &Segmentation,
    options: Options,
    monitor: &mut dyn Monitor,
) -> Result<Summary> {
    SegmentJob::new(function, name, settings, options).run(image, monitor)
}

/// Returns the pixels to segment in place of an image's own.
type SourceOf<'a> = dyn Fn(&Image) -> Result<Arc<dyn Source>> + Sync + 'a;

/// A segmentation as [`segment`] and [`segment_plate`](crate::segment_plate) run it, with more choices.
#[must_use]
pub struct SegmentJob<'a> {
    pub(super) function: &'a dyn BlockFunction,
    name: &'a str,
    pub(super) settings: &'a Segmentation,
    pub(crate) options: Options,
    pub(super) source: Option<&'a SourceOf<'a>>,
    pub(super) scheduler: Option<&'a dyn SegmentScheduler>,
}

impl<'a> SegmentJob<'a> {
    /// Makes a job that writes the results of `function` as the label image `name`.
    pub fn new(
        function: &'a dyn BlockFunction,
        name: &'a str,
        settings: &'a Segmentation,
        options: Options,
    ) -> Self {
        Self { function, name, settings, options, source: None, scheduler: None }
    }

    /// Shows the function what `source` returns for an image. Apart from c, it must have the shape of one of its levels.
    pub fn with_source(self, source: &'a SourceOf<'a>) -> Self {
        Self { source: Some(source), ..self }
    }

    /// Has `scheduler` call the function. The ids are the same as without one.
    pub fn with_scheduler(self, scheduler: &'a dyn SegmentScheduler) -> Self {
        Self { scheduler: Some(scheduler), ..self }
    }

    /// Segments `image`.
    pub fn run(&self, image: &Image, monitor: &mut dyn Monitor) -> Result<Summary> {
        with_job(self, image, |job| job.run(monitor))
    }

    /// Makes the checks of [`run`](Self::run) without running it. Returns `None` if the labels are finished.
    pub(crate) fn plan(&self, image: &Image) -> Result<Option<Plan>> {
        with_job(self, image, |job| job.plan())
    }

    /// Whether the chosen channels exist for `image`.
    pub(crate) fn has_channels_for(&self, image: &Image) -> bool {
        let all = Segmentation { channel: None, ..self.settings.clone() };
        self.input(image, self.settings).is_ok() || self.input(image, &all).is_err()
    }

    pub(super) fn input(&self, image: &Image, settings: &Segmentation) -> Result<SegmentInput> {
        SegmentInput::new(image, self.source.map(|source| source(image)).transpose()?, settings)
    }
}

/// Calls `act` with the job that makes and writes the labels.
fn with_job<T>(request: &SegmentJob, image: &Image, act: impl FnOnce(Job) -> Result<T>) -> Result<T> {
    let (name, settings, options) = (request.name, request.settings, request.options.clone());
    check_label_name(name)?;
    let destination = Location::new(image.address())?.join(LABELS).join(name);
    let earlier = if options.write.resume.is_some() { Journal::of(&destination)? } else { None };
    // The saved blocks of an interrupted run were sized for that run's budget.
    let budget = earlier.and_then(|earlier| earlier.work.plan["budget"].as_u64());
    let budget =
        budget.map_or(options.limits.memory.unwrap_or_else(default_budget), |budget| budget as usize);
    let segmenter = Segmenter::new(request, image, budget, options.write.resume == Some(Resume::Unnamed))?;
    let (Segmenter { labels, input, .. }, tiling) = (&segmenter, &segmenter.blocks.tiling);

    let zero = Fill::new(settings.dtype, Scalar::Int(0))?;
    let blank = InMemory::new(zero.repeated(&labels.shape)).described(labels.description.clone());
    let mut source =
        Mapped::new(Arc::new(Renumber(&segmenter)), Arc::new(blank), tiling.with_thin_halo(), None, None)?;
    (source.info.origin, source.info.files) = (labels.origin.clone(), labels.files.clone());
    source.info.array = labels.array.clone();
    source.info.series = labels.series;
    source.info.notices = labels.notices.iter().filter(|_| request.source.is_some()).cloned().collect();
    source.info.reader_memory += tiling.largest() * segmenter.input_bytes;
    source.info.reader_memory += if request.source.is_some() { labels.reader_memory } else { 0 };

    let mut plan_entries =
        json!({"tiling": tiling, "level": settings.level, "channel": input.recorded_channels()});
    if request.source.is_some() {
        plan_entries["source"] = true.into();
    }
    if segmenter.depends_on_budget {
        plan_entries["budget"] = budget.into();
    }
    let history = Attributes::from_iter([(SEGMENTATION.into(), segmenter.record.clone())]);
    let job = Job::labels(source, image.address(), name, LabelDisplay::default(), options);
    act(job.with_preprocess(&segmenter, plan_entries, history))
}

//! The entry points of a segmentation, and the job that writes its labels.

use std::sync::Arc;

use serde_json::json;

use super::job::SegmentJob;
use super::segmenter::{Renumber, Segmenter};
use super::settings::Segmentation;
use crate::base::{Fill, Monitor, Result, Scalar};
use crate::formats::InMemory;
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

impl SegmentJob<'_> {
    /// Segments `image`.
    pub fn run(&self, image: &Image, monitor: &mut dyn Monitor) -> Result<Summary> {
        with_job(self, image, |job| job.run(monitor))
    }

    /// Makes the checks of [`run`](Self::run) without running it. Returns `None` if the labels are finished.
    pub(crate) fn plan(&self, image: &Image) -> Result<Option<Plan>> {
        with_job(self, image, |job| job.plan())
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
    let budget = budget.map_or(options.limits.base_budget(), |budget| budget as usize);
    let segmenter = Segmenter::new(request, image, budget, options.write.resume == Some(Resume::Unnamed))?;
    let (Segmenter { labels, input, .. }, tiling) = (&segmenter, &segmenter.blocks.tiling);

    let zero = Fill::new(settings.dtype, Scalar::Int(0))?;
    let blank = InMemory::new(zero.repeated(&labels.shape)).described(labels.description.clone());
    let mut source =
        Mapped::new(Arc::new(Renumber(&segmenter)), Arc::new(blank), tiling.with_thin_halo(), None, None)?;
    (source.info.origin, source.info.files) = (labels.origin.clone(), labels.files.clone());
    source.info.array = labels.array.clone();
    (source.info.series, source.info.excerpt) = (labels.series, labels.excerpt.clone());
    source.info.notices = labels.notices.iter().filter(|_| request.source.is_some()).cloned().collect();
    source.info.reader_memory += tiling.largest() * segmenter.input_bytes;
    source.info.reader_memory += if request.source.is_some() { labels.reader_memory } else { 0 };

    let mut plan_entries =
        json!({"tiling": tiling, "level": settings.level, "channel": input.recorded_channels()});
    if request.source.is_some() {
        plan_entries["source"] = segmenter.record["source"].clone();
    }
    if segmenter.depends_on_budget {
        plan_entries["budget"] = budget.into();
    }
    let history = Attributes::from_iter([(SEGMENTATION.into(), segmenter.record.clone())]);
    let job = Job::labels(source, image.address(), name, LabelDisplay::default(), options);
    act(job.with_preprocess(&segmenter, plan_entries, history))
}

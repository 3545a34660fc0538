//! [`SegmentJob`]: what a user asks of a segmentation.

use std::sync::Arc;

use super::input::SegmentInput;
use super::settings::Segmentation;
use super::worker::SegmentScheduler;
use crate::base::Result;
use crate::formats::Source;
use crate::ops::BlockFunction;
use crate::pyramid::Options;
use crate::workflows::open::Image;

/// Returns the pixels to segment in place of an image's own.
type SourceOf<'a> = dyn Fn(&Image) -> Result<Arc<dyn Source>> + Sync + 'a;

/// A segmentation as [`segment`](crate::segment) and [`segment_plate`](crate::segment_plate) run it, with more choices.
#[must_use]
pub struct SegmentJob<'a> {
    pub(super) function: &'a dyn BlockFunction,
    pub(super) name: &'a str,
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

    /// Whether the chosen channels exist for `image`.
    pub(crate) fn has_channels_for(&self, image: &Image) -> bool {
        let all = Segmentation { channel: None, ..self.settings.clone() };
        self.input(image, self.settings).is_ok() || self.input(image, &all).is_err()
    }

    pub(super) fn input(&self, image: &Image, settings: &Segmentation) -> Result<SegmentInput> {
        SegmentInput::new(image, self.source.map(|source| source(image)).transpose()?, settings)
    }
}

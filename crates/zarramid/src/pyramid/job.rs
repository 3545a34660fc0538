//! A write, as it is asked for.

use std::sync::Arc;

use serde_json::Value;

use super::options::{Options, PlanOptions, Resume, WriteOptions};
use super::plan::{
    Binding, Dependents, Empty, Parent, Planned, plan_array, plan_empty, plan_image, plan_labels,
    plan_rebuild,
};
use super::preprocess::Preprocess;
use crate::base::{DType, Result, Vectors, refuse};
use crate::formats::{SharedSource, Source, zarr_destination};
use crate::storage::{Address, Location, ReadStore};
use crate::zarr::{Attributes, Journal, LABELS, LabelDisplay, NewTable, Subtree, ZarrFormat};

/// Something to write. Nothing is touched until it is [run](Self::run).
#[must_use]
pub struct Job<'a> {
    task: JobKind<'a>,
    path: Address,
    pub(super) store: Option<Arc<dyn ReadStore>>,
    /// Written along with an image.
    pub(super) dependents: Dependents<'a>,
    /// What is known of an image's pixels, for its record. By default that is for the source to say.
    pub(super) history: Option<Attributes>,
    /// Whether it changes an image in place, and its source knows from the record what is yet to be done.
    pub(super) is_revision: bool,
    /// How many jobs run at once on its budget.
    pub(super) sharers: usize,
    binding: Binding,
    /// If only what a prelude has made is resumed: all that decides that.
    pub(super) recipe: Option<Value>,
    pub(super) preprocess: Option<&'a dyn Preprocess>,
    pub(super) options: Options,
    /// If the destination holds only the metadata of a zip file: the folder that stands for that file, and the file.
    pub(crate) packed: Option<(Location, Location)>,
    pub(super) vectors: Vectors,
}

enum JobKind<'a> {
    Image(SharedSource<'a>),
    Labels(SharedSource<'a>, String, LabelDisplay),
    Array(SharedSource<'a>, ZarrFormat),
    Pyramid,
    Empty(Empty, DType),
}

impl<'a> Job<'a> {
    fn new(task: JobKind<'a>, path: impl Into<Address>, options: Options) -> Self {
        Self {
            task,
            path: path.into(),
            store: None,
            dependents: Dependents::default(),
            history: None,
            is_revision: false,
            sharers: 1,
            binding: Binding::Stored,
            recipe: None,
            preprocess: None,
            packed: None,
            options,
            vectors: Vectors::detect(),
        }
    }

    /// Writes `source` as a multiscale OME-Zarr image.
    pub fn image(source: impl Source + 'a, destination: impl Into<Address>, options: Options) -> Self {
        Self::new(JobKind::Image(Arc::new(source)), destination, options)
    }

    /// Adds a label image to a [`Job::image`]. The two appear together.
    pub fn with_labels(mut self, name: impl Into<String>, source: impl Source + 'a) -> Self {
        self.dependents.labels.push((name.into(), Arc::new(source)));
        self
    }

    /// Adds tables to a [`Job::image`], and may say what its record is to hold.
    pub(crate) fn with_tables(
        mut self,
        tables: Vec<(String, NewTable)>,
        history: Option<Attributes>,
    ) -> Self {
        self.dependents.tables = tables;
        Self { history, ..self }
    }

    /// Makes a [`Job::image`] take along the other nodes and files of its stored source, and these `surroundings`.
    pub(crate) fn copying(mut self, surroundings: Vec<Subtree>) -> Self {
        (self.dependents.is_copy, self.dependents.surroundings) = (true, surroundings);
        self
    }

    /// Makes a [`Job::image`] replace its own source. It continues an interrupted job of this `name` if
    /// that had the same plan, and else starts afresh.
    pub(crate) fn revising(mut self, name: &str) -> Self {
        (self.options.write.overwrite, self.options.write.resume) = (true, Some(Resume::Job(name.into())));
        Self { is_revision: true, ..self }
    }

    /// Makes it one of `sharers` jobs that run at once, each on one thread. One alone has all threads.
    pub(crate) fn among(mut self, sharers: usize) -> Self {
        self.options.limits.threads = if sharers > 1 { Some(1) } else { self.options.limits.threads };
        Self { sharers, ..self }
    }

    /// Writes `source` as the label image `name` of a stored image, with the shape of one of its levels.
    pub fn labels(
        source: impl Source + 'a,
        image: impl Into<Address>,
        name: impl Into<String>,
        display: LabelDisplay,
        options: Options,
    ) -> Self {
        Self::new(JobKind::Labels(Arc::new(source), name.into(), display), image, options)
    }

    /// As [`Job::labels`], but with axes, coordinates and levels from its own options, so that `group` needs no image.
    pub fn standalone_labels(
        source: impl Source + 'a,
        group: impl Into<Address>,
        name: impl Into<String>,
        display: LabelDisplay,
        options: Options,
    ) -> Self {
        Self { binding: Binding::Free, ..Self::labels(source, group, name, display, options) }
    }

    pub(super) fn bound_to(self, parent: Parent) -> Self {
        Self { binding: Binding::Planned(parent.into()), ..self }
    }

    /// Writes `source` as a plain Zarr array, of any rank.
    pub fn array(
        source: impl Source + 'a,
        destination: impl Into<Address>,
        format: ZarrFormat,
        options: Options,
    ) -> Self {
        Self::new(JobKind::Array(Arc::new(source), format), destination, options)
    }

    /// Makes the lower levels of a stored image, and of its labels, from its level 0, which is untouched.
    pub fn pyramid(image: impl Into<Address>, options: Options) -> Self {
        Self::new(JobKind::Pyramid, image, options)
    }

    pub(super) fn empty(
        empty: Empty,
        dtype: DType,
        destination: impl Into<Address>,
        options: Options,
    ) -> Self {
        Self::new(JobKind::Empty(empty, dtype), destination, options)
    }

    /// Gives it a step under the lock that makes the source by `recipe`, and takes most of the time.
    pub(crate) fn after(self, preprocess: &'a dyn Preprocess, recipe: Value, history: Attributes) -> Self {
        Self { preprocess: Some(preprocess), recipe: Some(recipe), history: Some(history), ..self }
    }

    /// Where it writes.
    pub fn address(&self) -> Result<Address> {
        self.destination().map(Address::from)
    }

    fn location(&self) -> Result<Location> {
        let location = zarr_destination(&self.path)?;
        Ok(self.store.clone().map_or(location.clone(), |store| location.in_store(store)))
    }

    /// The node that is written.
    pub(super) fn destination(&self) -> Result<Location> {
        let location = self.location()?;
        Ok(match &self.task {
            JobKind::Labels(_, name, _) => location.join(LABELS).join(name),
            _ => location,
        })
    }

    /// Where the pixels of a finished destination are.
    pub(super) fn stored_result(&self) -> Result<Location> {
        let node = self.destination()?;
        let Some((folder, file)) = &self.packed else { return Ok(node) };
        Ok(file
            .join(&node.path().strip_prefix(folder.path()).expect("it lies in the folder").to_string_lossy()))
    }

    /// Whether it resumes a write that release 0.1.0 began.
    pub(super) fn continues_0_1(&self) -> Result<bool> {
        let WriteOptions { resume, overwrite, .. } = &self.options.write;
        let is_continued = |Journal { work, staged, .. }: Journal| {
            !work.has_safe_defaults
                && !work.files.is_empty()
                && (!staged || *overwrite && work.job.as_deref() == self.options.job_name())
        };
        Ok(resume.is_some()
            && self.recipe.is_none()
            && Journal::of(&self.destination()?)?.is_some_and(is_continued))
    }

    /// The addresses of the stored label images that go along with a [copy](Self::copy).
    pub fn carried_labels(&self) -> Vec<Address> {
        let carried =
            self.dependents.labels.iter().map(|(_, source)| source.info()).filter(|info| info.is_carried);
        carried.filter_map(|info| Some(Address::from(&info.stored.as_ref()?.node.location))).collect()
    }

    /// The sources as they were given: one for each output that has a new level 0.
    pub(super) fn sources(&self) -> Vec<&SharedSource<'a>> {
        let own = match &self.task {
            JobKind::Image(source) | JobKind::Labels(source, ..) | JobKind::Array(source, _) => Some(source),
            JobKind::Pyramid | JobKind::Empty(..) => None,
        };
        own.into_iter().chain(self.dependents.labels.iter().map(|(_, source)| source)).collect()
    }

    pub(super) fn plan_write(&self) -> Result<Planned<'a>> {
        let options =
            &PlanOptions { has_defaults_of_0_1: self.continues_0_1()?, options: self.options.clone() };
        let location = &self.location()?;
        match &self.task {
            JobKind::Image(source) => plan_image(source, &self.dependents, location, options),
            _ if !self.dependents.labels.is_empty() => {
                refuse!("labels can only be written along with an image. Give them their own job")
            }
            JobKind::Labels(source, name, display) => {
                plan_labels(source, location, name, display, &self.binding, options)
            }
            JobKind::Array(source, format) => plan_array(source, location, *format, options),
            JobKind::Pyramid => plan_rebuild(location, options),
            JobKind::Empty(empty, dtype) => plan_empty(empty, *dtype, location, options),
        }
    }
}

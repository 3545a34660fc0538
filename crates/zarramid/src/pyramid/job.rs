//! [`Job`]: a write that has been requested, but not yet planned.

use std::sync::Arc;

use serde_json::Value;

use super::options::{Options, PlanOptions, Resume, WriteOptions};
use super::plan::{
    Attachments, Empty, Parent, ParentSource, Planned, plan_array, plan_empty, plan_image, plan_labels,
    plan_rebuild,
};
use super::preprocess::Preprocess;
use crate::base::{DType, Result, Vectors, refuse};
use crate::formats::{MetadataFile, SharedSource, Source, zarr_destination};
use crate::ops::CallLimit;
use crate::storage::{Address, Location, ReadStore, Snapshot};
use crate::zarr::{Attributes, Journal, LABELS, LabelDisplay, NewTable, Subtree, ZarrFormat};

/// A request to write an image, labels or an array. Nothing changes until [`run`](Self::run) is called.
#[derive(Clone)]
#[must_use]
pub struct Job<'a> {
    kind: JobKind<'a>,
    path: Address,
    pub(super) store: Option<Arc<dyn ReadStore>>,
    pub(super) attachments: Attachments<'a>,
    /// The processing history to record in the image's attributes. Defaults to the source's.
    pub(super) history: Option<Attributes>,
    /// Whether the job replaces its own source. The history of that image then shows whether it is done.
    pub(super) replaces_own_source: bool,
    /// The number of jobs that share the memory budget, including this one.
    pub(super) concurrent_jobs: usize,
    /// Limits how many of those jobs work on pixels at once, while the others wait for a server.
    pub(super) turns: Option<Arc<CallLimit>>,
    parent_source: ParentSource,
    /// The settings of `preprocess`. A resume compares these instead of the plan.
    pub(super) preprocess_settings: Option<Value>,
    pub(super) preprocess: Option<&'a dyn Preprocess>,
    pub(super) options: Options,
    /// If the job is checked against a zip file: the folder with a copy of its metadata, and the zip file.
    pub(crate) packed: Option<(Location, Location)>,
    pub(super) vectors: Vectors,
}

#[derive(Clone)]
enum JobKind<'a> {
    Image(SharedSource<'a>),
    Labels(SharedSource<'a>, String, LabelDisplay),
    Array(SharedSource<'a>, ZarrFormat),
    Pyramid,
    Empty(Empty, DType),
}

impl<'a> Job<'a> {
    fn new(kind: JobKind<'a>, path: impl Into<Address>, options: Options) -> Self {
        Self {
            kind,
            path: path.into(),
            store: None,
            attachments: Attachments::default(),
            history: None,
            replaces_own_source: false,
            concurrent_jobs: 1,
            turns: None,
            parent_source: ParentSource::Stored,
            preprocess_settings: None,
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

    /// Adds a label image to a [`Job::image`]. Both are committed together.
    pub fn with_labels(mut self, name: impl Into<String>, source: impl Source + 'a) -> Self {
        self.attachments.labels.push((name.into(), Arc::new(source)));
        self
    }

    /// Adds tables to a [`Job::image`], and optionally sets its processing history.
    pub(crate) fn with_tables(
        mut self,
        tables: Vec<(String, NewTable)>,
        history: Option<Attributes>,
    ) -> Self {
        self.attachments.tables = tables;
        Self { history, ..self }
    }

    /// Makes a [`Job::image`] store the metadata of the file that its source reads.
    pub(crate) fn with_own_metadata(mut self, files: Vec<MetadataFile>) -> Self {
        self.attachments.own_metadata = files;
        self
    }

    /// Makes a [`Job::image`] also copy the other nodes and files of its Zarr source, and `outer_nodes`.
    pub(crate) fn copying_contents(mut self, outer_nodes: Vec<Subtree>, snapshot: Option<Snapshot>) -> Self {
        self.attachments.source_snapshot = snapshot.map(Arc::new);
        (self.attachments.is_copy, self.attachments.outer_nodes) = (true, outer_nodes);
        self
    }

    /// Makes a [`Job::image`] replace its own source. An interrupted job called `name` is resumed if it had
    /// the same plan, and is discarded otherwise.
    pub(crate) fn replacing_source(mut self, name: &str) -> Self {
        (self.options.write.overwrite, self.options.write.resume) = (true, Some(Resume::Job(name.into())));
        Self { replaces_own_source: true, ..self }
    }

    /// Shares the budget among `concurrent_jobs` jobs. If there are several, each gets one thread.
    pub(crate) fn sharing_budget(mut self, concurrent_jobs: usize, turns: Option<Arc<CallLimit>>) -> Self {
        self.options.limits.threads = if concurrent_jobs > 1 { Some(1) } else { self.options.limits.threads };
        Self { concurrent_jobs, turns, ..self }
    }

    /// Makes the job see its destination through the store of `snapshot`.
    pub(crate) fn seen_through(self, snapshot: &Location) -> Self {
        Self { store: Some(snapshot.store()), ..self }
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

    /// Like [`Job::labels`], but takes its geometry from `options`, so `group` needs no image.
    pub fn standalone_labels(
        source: impl Source + 'a,
        group: impl Into<Address>,
        name: impl Into<String>,
        display: LabelDisplay,
        options: Options,
    ) -> Self {
        Self {
            parent_source: ParentSource::Standalone,
            ..Self::labels(source, group, name, display, options)
        }
    }

    pub(super) fn with_parent(self, parent: Parent) -> Self {
        Self { parent_source: ParentSource::Planned(parent.into()), ..self }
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

    /// Rebuilds the lower levels of a stored image and its labels. Level 0 is only read.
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

    /// Adds a step that computes the source under the job's lock, and takes most of the job's time.
    pub(crate) fn with_preprocess(
        self,
        preprocess: &'a dyn Preprocess,
        preprocess_settings: Value,
        history: Attributes,
    ) -> Self {
        Self {
            preprocess: Some(preprocess),
            preprocess_settings: Some(preprocess_settings),
            history: Some(history),
            ..self
        }
    }

    /// Returns the address of the node that the job writes.
    pub fn address(&self) -> Result<Address> {
        self.destination().map(Address::from)
    }

    fn location(&self) -> Result<Location> {
        let location = zarr_destination(&self.path)?;
        Ok(self.store.clone().map_or(location.clone(), |store| location.in_store(store)))
    }

    pub(super) fn destination(&self) -> Result<Location> {
        let location = self.location()?;
        Ok(match &self.kind {
            JobKind::Labels(_, name, _) => location.join(LABELS).join(name),
            _ => location,
        })
    }

    /// Returns where the pixels of a finished job are, which may be inside a zip file.
    pub(super) fn stored_result(&self) -> Result<Location> {
        let node = self.destination()?;
        let Some((folder, file)) = &self.packed else { return Ok(node) };
        Ok(file.join(&node.names_below(folder).join("/")))
    }

    pub(super) fn continues_0_1(&self) -> Result<bool> {
        let WriteOptions { resume, overwrite, .. } = &self.options.write;
        let is_continued = |Journal { work, staged, .. }: Journal| {
            !work.has_safe_defaults
                && !work.files.is_empty()
                && (!staged || *overwrite && work.job.as_deref() == self.options.job_name())
        };
        Ok(resume.is_some()
            && self.preprocess_settings.is_none()
            && Journal::of(&self.destination()?)?.is_some_and(is_continued))
    }

    /// Returns the addresses of the stored label images that are copied along with the image.
    pub fn carried_labels(&self) -> Vec<Address> {
        let carried = self
            .attachments
            .labels
            .iter()
            .map(|(_, source)| source.info())
            .filter(|info| info.is_copied_label);
        carried.filter_map(|info| Some(Address::from(&info.stored.as_ref()?.node.location))).collect()
    }

    /// Returns the names of all label images that are written with the image, in the order of their sources.
    ///
    /// Those that follow a selection come last. [`followed_labels`](crate::distributed::followed_labels) gives their pixels.
    pub fn label_names(&self) -> Vec<&str> {
        self.attachments.labels.iter().map(|(name, _)| name.as_str()).collect()
    }

    /// Returns the sources as given, one for each output that gets a new level 0.
    pub(super) fn sources(&self) -> Vec<&SharedSource<'a>> {
        let own = match &self.kind {
            JobKind::Image(source) | JobKind::Labels(source, ..) | JobKind::Array(source, _) => Some(source),
            JobKind::Pyramid | JobKind::Empty(..) => None,
        };
        own.into_iter().chain(self.attachments.labels.iter().map(|(_, source)| source)).collect()
    }

    pub(super) fn plan_write(&self) -> Result<Planned<'a>> {
        let options =
            &PlanOptions { has_defaults_of_0_1: self.continues_0_1()?, options: self.options.clone() };
        let location = &self.location()?;
        match &self.kind {
            JobKind::Image(source) => plan_image(source, &self.attachments, location, options),
            _ if !self.attachments.labels.is_empty() => {
                refuse!("labels can only be written along with an image. Write them in a separate job")
            }
            JobKind::Labels(source, name, display) => {
                plan_labels(source, location, name, display, &self.parent_source, options)
            }
            JobKind::Array(source, format) => plan_array(source, location, *format, options),
            JobKind::Pyramid => plan_rebuild(location, options),
            JobKind::Empty(empty, dtype) => plan_empty(empty, *dtype, location, options),
        }
    }
}

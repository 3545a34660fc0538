//! Plans, begins and commits a distributed job.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::block_checksum::checksum_folder;
use super::blocks::SourceBlocks;
use super::output_state::OutputState;
use super::tasks::{Task, tasks};
use super::worker::{Outcome, ProcessState, Worker};
use crate::base::{
    BlockLengths, Dims, Error, ErrorKind, Grid, Monitor, Result, Vectors, refuse, volume, zip_with,
};
use crate::formats::{Source, SourceInfo, open_source};
use crate::pyramid::job::Job;
use crate::pyramid::local::{read_shape, tiers};
use crate::pyramid::plan::{Output, OutputSource, Parent, Pyramid, WritePlan, pixel_stamps};
use crate::pyramid::run::{OutputPixels, Prepared, Run, begin, plan_unless_finished, prepare};
use crate::pyramid::summary::Summary;
use crate::storage::{Address, FileStamp, RunId};
use crate::zarr::{ExistingNode, Journal, LABELS, NodeWrite, StagingDir, finish_pending_commit};

/// The bounds on a gather task's pixels, in bytes. Within them, it takes about as much as one source block.
const MIN_GATHER_BYTES: usize = 8 << 20;
const MAX_GATHER_BYTES: usize = 32 << 20;
/// If the caller gives no blocks, a source is cut into about this many, of at most this size.
const DEFAULT_BLOCK_COUNT: usize = 64;
const MAX_DEFAULT_BLOCK_BYTES: usize = 32 << 20;

/// When and where the tasks run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Schedule {
    /// Now, in this process, and each task exactly once. The job holds the destination's lock until it ends.
    Here,
    /// Now, in any process that can reach the destination. Tasks may be retried. The job holds the
    /// destination's lock until it ends.
    Elsewhere,
    /// Later, in any process that can reach the destination. Tasks may be retried. The write starts only with
    /// [`DistributedJob::begin`], and no lock is held between tasks.
    Later,
}

/// A job that is planned as tasks for your own scheduler. [`Job::distribute`] creates one.
///
/// 1. Get the [`Worker`] from [`begin`](Self::begin), and the list of [`tasks`](Self::tasks).
/// 2. Call [`Worker::run`] for each task, once all tasks that name it in their [`receivers`](Task::receivers)
///    have run. Give it the pixels of its [`block`](Task::block), if any, and the fragments from those tasks.
/// 3. Combine the fragments of the tasks without receivers, with [`Fragment::sum`](super::Fragment::sum).
/// 4. Pass the sum to [`Worker::conclude`], and its result to [`finish`](Self::finish).
///
/// If a task fails for good, call [`abandon`](Self::abandon). The stored bytes are the same as from
/// [`Job::run`].
///
/// To send the job, the worker or the [`Outcome`] to another process, use
/// [`serialize`](crate::distributed::serialize). All processes need the same version of zarramid. The lock is
/// not sent along, so a job that holds it must be finished in the process that planned it.
///
/// ```
/// use std::collections::HashMap;
///
/// use zarramid::distributed::{Fragment, Schedule, TaskId};
/// use zarramid::{DType, InMemory, Job, Options, View};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("image.ome.zarr");
/// let pixels = [7_u8; 4 * 6];
/// let source = InMemory::new(View::new(&pixels, DType::UInt8, &[4, 6])?);
/// // Two blocks, each of two whole rows.
/// let lengths = vec![vec![2, 2], vec![6]];
/// let job = Job::image(source, &path, Options::default())
///     .distribute(&[Some(lengths)], Schedule::Here, &mut ())?
///     .expect("only a resumed job can be finished already");
///
/// let worker = job.begin()?;
/// let mut inboxes = HashMap::<TaskId, Vec<Fragment>>::new();
/// let mut sum = Fragment::default();
/// for task in job.tasks() {
///     let block = task.block.map(|block| {
///         let rows = block.region.ranges().next().unwrap();
///         View::new(&pixels[rows.start * 6..rows.end * 6], DType::UInt8, block.region.shape())
///     });
///     let inbox = inboxes.remove(&task.id).unwrap_or_default();
///     let fragments = worker.run(task.id, &task.receivers, block.transpose()?, &Vec::from_iter(&inbox))?;
///     if task.receivers.is_empty() {
///         sum = Fragment::sum(&[&sum, &fragments[0]]);
///     }
///     for (receiver, fragment) in task.receivers.into_iter().zip(fragments) {
///         inboxes.entry(receiver).or_default().push(fragment);
///     }
/// }
/// job.finish(worker.conclude(&sum), &mut ())?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Serialize, Deserialize)]
pub struct DistributedJob {
    plan: WritePlan,
    token: RunId,
    worker: Arc<Worker>,
    /// The destination's file stamps at planning time, which show whether it has been written since.
    generation: Vec<FileStamp>,
    overwrite: bool,
    #[serde(skip)]
    parent: Option<Parent>,
    #[serde(skip)]
    node_write: Mutex<Option<NodeWrite>>,
}

impl Job<'_> {
    /// Plans the job as tasks for your own scheduler. [`DistributedJob`] shows how to run them.
    ///
    /// Unless `schedule` is [`Schedule::Later`], this also locks the destination and begins the write.
    /// Returns `None` if the job resumes a write that is already finished.
    ///
    /// `lengths` has one entry for the source, and then one for each label image that is written with it. An
    /// entry gives the lengths of the blocks along each of that source's axes. With `None`, zarramid chooses
    /// the blocks.
    ///
    /// # Panics
    ///
    /// Panics if `lengths` has the wrong number of entries.
    pub fn distribute(
        &self,
        lengths: &[Option<BlockLengths>],
        schedule: Schedule,
        monitor: &mut dyn Monitor,
    ) -> Result<Option<DistributedJob>> {
        let (node, token, sources) = (self.destination()?, RunId::new(), self.sources());
        assert_eq!(lengths.len(), sources.len(), "there is one entry for each source");
        for (source, lengths) in sources.iter().zip(lengths) {
            let info = source.info();
            if lengths
                .as_ref()
                .is_some_and(|lengths| *SourceBlocks::of_lengths(lengths.clone()).shape() != *info.shape)
            {
                refuse!(
                    info.origin,
                    "the block lengths don't add up to the shape {:?}. Correct them",
                    info.shape
                );
            }
        }
        let begun = match schedule {
            Schedule::Later => {
                let planned = finish_pending_commit(&node)
                    .and_then(|()| plan_unless_finished(self, lengths, monitor))?;
                let prepared = planned.map(|planned| prepare(self, planned, lengths, token, monitor));
                prepared.transpose()?.map(|prepared| (prepared, None))
            }
            _ => begin(self, lengths, token, monitor)?
                .map(|(prepared, node_write)| (prepared, Some(node_write))),
        };
        let Some((Prepared { planned, resources, resume_state }, node_write)) = begun else {
            return Ok(None);
        };
        let outputs = planned.plan.outputs.iter().zip(&planned.feeds).zip(sources.iter().zip(lengths));
        let output_states =
            outputs.enumerate().map(|(number, ((output, feed), (source, lengths)))| OutputState {
                finished: resume_state.get(number).cloned(),
                ..plan_output(output, feed, source.info(), lengths)
            });
        let worker = Worker {
            staging_dir: StagingDir::new(&node, token, planned.plan.journal.staged),
            output_states: output_states.collect(),
            resources: if schedule == Schedule::Here {
                resources
            } else {
                resources.for_workers(self.options.limits)
            },
            sync: planned.plan.intent.sync,
            may_repeat: schedule != Schedule::Here,
            is_exclusive: schedule == Schedule::Here
                && node_write.as_ref().is_some_and(NodeWrite::is_exclusive),
            local: ProcessState::default(),
        };
        if schedule == Schedule::Elsewhere {
            checksum_folder(&worker.staging_dir).mark_folder()?;
        }
        Ok(Some(DistributedJob {
            plan: planned.plan,
            token,
            worker: worker.into(),
            generation: pixel_stamps(&node)?,
            overwrite: self.options.write.overwrite,
            parent: planned.parent,
            node_write: node_write.into(),
        }))
    }

    /// Makes a [`Job::labels`] job plan against the image that the job `image` is going to write.
    ///
    /// If that image has been written in the meantime, this job is returned unchanged.
    pub fn along_with(self, image: &DistributedJob) -> Result<Self> {
        let (node, destination) = (&image.worker.staging_dir.node, self.destination()?);
        let Some(parent) = image.parent.clone() else { return Ok(self) };
        if pixel_stamps(node)? != image.generation {
            return Ok(self);
        }
        let outputs = image.plan.outputs[1..].iter().map(|output| &output.path);
        let mut replaced_labels =
            image.plan.intent.retire.iter().chain(outputs).filter(|path| path.starts_with(LABELS));
        if replaced_labels.any(|path| destination.path().starts_with(node.join(path).path())) {
            refuse!(
                destination,
                "the job that writes the image would replace these labels. \
                 Pass them to that job instead, with labels="
            );
        }
        Ok(self.with_parent(parent))
    }
}

fn plan_output(
    output: &Output,
    feed: &OutputSource,
    given: &SourceInfo,
    lengths: &Option<BlockLengths>,
) -> OutputState {
    let blocks = match feed.blocks(Some(lengths)) {
        Some(lengths) => SourceBlocks::of_lengths(lengths),
        None => default_blocks(&output.pyramid, feed.source.info()),
    };
    OutputState {
        pyramid: output.pyramid.clone(),
        gather_bytes: volume(&blocks.largest)
            .saturating_mul(given.dtype.size())
            .clamp(MIN_GATHER_BYTES, MAX_GATHER_BYTES),
        blocks,
        origin: match output.path.as_str() {
            "" => given.origin.clone(),
            path => format!("{} for {path}", given.origin),
        },
        dtype: given.dtype,
        rank: given.shape.len(),
        origins: feed.origins.clone(),
        display: output.display.clone(),
        finished: None,
    }
}

/// Chooses task blocks that are whole source blocks, and whole cells of as many levels as their size allows.
fn default_blocks(pyramid: &Pyramid, source: &SourceInfo) -> SourceBlocks {
    let (shape, size) = (&source.shape, source.dtype.size());
    let limit = (volume(shape) * size / DEFAULT_BLOCK_COUNT).min(MAX_DEFAULT_BLOCK_BYTES);
    let fits = |block: &Dims| volume(&zip_with(block, shape, usize::min)) * size <= limit;
    let mut block = tiers(pyramid)
        .into_iter()
        .map(|tier| tier.cell)
        .find(fits)
        .unwrap_or_else(|| pyramid.levels[0].cells().cell);
    for axis in (0..shape.len()).rev() {
        while block[axis] < shape[axis] {
            block[axis] *= 2;
            if !fits(&block) {
                block[axis] /= 2;
                break;
            }
        }
    }
    SourceBlocks::regular(shape, &read_shape(&Grid::new(shape, &block), source, MAX_DEFAULT_BLOCK_BYTES))
}

impl DistributedJob {
    /// Returns the address of the destination.
    pub fn address(&self) -> Address {
        Address::from(&self.worker.staging_dir.node)
    }

    /// Returns whether the job replaces stored pixels, and has not committed yet.
    pub fn is_replacing(&self) -> Result<bool> {
        Ok(self.plan.journal.staged && pixel_stamps(&self.worker.staging_dir.node)? == self.generation)
    }

    /// Returns all tasks. Each comes after the tasks that send it fragments.
    pub fn tasks(&self) -> Vec<Task> {
        self.worker
            .output_states
            .iter()
            .enumerate()
            .flat_map(|(output, state)| tasks(output, state))
            .collect()
    }

    /// Returns the [`Worker`] that runs the tasks. It may be called any number of times.
    ///
    /// With [`Schedule::Later`], the first call begins the write. It fails with [`ErrorKind::Exists`] if the
    /// destination has been written since the job was planned.
    pub fn begin(&self) -> Result<Arc<Worker>> {
        let (_running, staging_dir) = (self.worker.enter()?, &self.worker.staging_dir);
        if self.node_write.lock().is_none() && !checksum_folder(staging_dir).is_marked()? {
            finish_pending_commit(&staging_dir.node)?;
            let mut node_write = NodeWrite::open(&staging_dir.node, self.token)?;
            let begun = self
                .check_destination()
                .and_then(|()| self.plan.begin(&mut node_write))
                .and_then(|()| checksum_folder(staging_dir).mark_folder());
            match begun {
                Ok(()) => node_write.suspend()?,
                Err(error) => return Err(node_write.fail(error)),
            }
        }
        Ok(self.worker.clone())
    }

    /// Checks that the destination has not changed since the job was planned.
    fn check_destination(&self) -> Result<()> {
        let (node, journal) = (&self.worker.staging_dir.node, &self.plan.journal);
        let is_resumed = journal.work.id != self.token;
        let is_taken = match ExistingNode::of(node)? {
            _ if is_resumed => Journal::of(node)?.is_none_or(|earlier| earlier.work.id != journal.work.id),
            ExistingNode::Unfinished(_) => !self.overwrite,
            _ if journal.staged => false,
            _ => journal.written.entries(node)?.iter().any(|entry| node.join(entry).exists().unwrap_or(true)),
        };
        if is_taken || pixel_stamps(node)? != self.generation {
            let problem = "this path has been written to since this job was made, by another writer or by \
                           an earlier run of this job. Make the job again";
            return Err(Error::new(ErrorKind::Exists, problem).at(node));
        }
        Ok(())
    }

    /// Returns the approximate bytes of the source blocks that tasks have taken so far, and the bytes of all.
    ///
    /// Unless the schedule is [`Schedule::Here`], each call lists a folder in the destination.
    pub fn progress(&self) -> Result<(u64, u64)> {
        let Worker { staging_dir, output_states, local, may_repeat, .. } = &*self.worker;
        let total = output_states
            .iter()
            .map(|state| (volume(&state.blocks.shape()) * state.dtype.size()) as u64)
            .sum();
        if !may_repeat {
            return Ok((local.workers.done(), total));
        }
        let bytes = |name: &String| {
            let (output, block) = name.split_once('-')?;
            let state = output_states.get(output.parse::<usize>().ok()?)?;
            Some((state.blocks.region(block.parse().ok()?).volume() * state.dtype.size()) as u64)
        };
        Ok((checksum_folder(staging_dir).list()?.iter().filter_map(bytes).sum(), total))
    }

    /// Writes the metadata and commits. Call it once every task has run, with the result of
    /// [`Worker::conclude`].
    pub fn finish(&self, outcome: Outcome, monitor: &mut dyn Monitor) -> Result<Summary> {
        let Worker { staging_dir, resources, .. } = &*self.worker;
        let _running = self.worker.enter()?;
        self.worker.wait_for_uploads()?;
        // Label images that only get new lower levels have no tasks, so they are read here.
        let kept = self.plan.outputs[outcome.0.len()..].iter().map(|output| {
            open_source(staging_dir.node.join(&output.pyramid.levels[0].path), None).map(OutputPixels::Unread)
        });
        let pixels = outcome
            .0
            .into_iter()
            .map(|stored| Ok(OutputPixels::Stored(stored)))
            .chain(kept)
            .collect::<Result<_>>()?;
        let held = self.node_write.lock().take();
        let node_write = held.map_or_else(
            || NodeWrite::rejoin(&staging_dir.node, self.token, self.plan.journal.clone()),
            Ok,
        )?;
        let (plan, resources) = (self.plan.clone(), resources.clone());
        Run { node_write, plan, resources, resume_state: Vec::new(), vectors: Vectors::detect(), turns: None }
            .finish(pixels, monitor)
    }

    /// Ends a write that failed, and returns whether it left work that a resumed job can continue.
    ///
    /// Tasks that are still running can store nothing more. With [`Schedule::Later`] the job holds no lock,
    /// so this only stops the tasks that share its [`Worker`], and returns `false`.
    pub fn abandon(&self) -> Result<bool> {
        self.worker.stop();
        self.node_write.lock().take().map_or(Ok(false), |node_write| node_write.end())
    }

    #[cfg(test)]
    pub(super) fn output_states_mut(&mut self) -> &mut [OutputState] {
        &mut Arc::get_mut(&mut self.worker).expect("no task has begun").output_states
    }
}

//! A job that is spread over tasks: its beginning and its end.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::block_checksum::claims;
use super::blocks::SourceBlocks;
use super::output_state::OutputState;
use super::tasks::{Task, tasks};
use super::worker::{Outcome, ProcessState, Worker};
use crate::base::{
    BlockLengths, Dims, Error, ErrorKind, Grid, Monitor, Region, Result, Vectors, refuse, volume, zip_with,
};
use crate::formats::{Source, SourceInfo, open_source};
use crate::pyramid::job::Job;
use crate::pyramid::local::{read_shape, tiers};
use crate::pyramid::plan::{Feed, Output, Parent, Pyramid, WritePlan, generation};
use crate::pyramid::run::{OutputPixels, Prepared, Run, begin, plan_unless_finished, prepare};
use crate::pyramid::summary::Summary;
use crate::storage::{Address, FileStamp, RunId};
use crate::zarr::{ExistingNode, Journal, LABELS, NodeWrite, StagingDir, finish_pending_commit};

/// A gather takes about as much as a block holds, within these bounds.
const GATHER_BYTES: (usize, usize) = (8 << 20, 32 << 20);
/// A source without blocks of its own is cut into about this many, of at most this size.
const USUAL_BLOCKS: (usize, usize) = (64, 32 << 20);

/// When and where the tasks run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Schedule {
    /// Now, in this process, each once.
    Here,
    /// Now, anywhere.
    Elsewhere,
    /// Some time, anywhere. Nothing is touched until [`DistributedJob::begin`], and no lock is held between tasks.
    Later,
}

/// A planned job, and the means to end it.
#[derive(Serialize, Deserialize)]
pub struct DistributedJob {
    plan: WritePlan,
    token: RunId,
    worker: Arc<Worker>,
    /// What the destination held when the plan was made.
    generation: Vec<FileStamp>,
    overwrite: bool,
    #[serde(skip)]
    parent: Option<Parent>,
    #[serde(skip)]
    transaction: Mutex<Option<NodeWrite>>,
}

impl Job<'_> {
    /// Plans the job as tasks, and begins it unless that is for later; `None` if it is finished.
    ///
    /// `lengths` has an entry for the source and for each of its labels; `None` leaves the blocks to us.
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
                refuse!(info.origin, "its blocks don't add up to its shape {:?}. Correct them", info.shape);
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
                .map(|(prepared, transaction)| (prepared, Some(transaction))),
        };
        let Some((Prepared { planned, resources, resume_state }, transaction)) = begun else {
            return Ok(None);
        };
        let outputs = planned.plan.outputs.iter().zip(&planned.feeds).zip(sources.iter().zip(lengths));
        let output_states =
            outputs.enumerate().map(|(number, ((output, feed), (source, lengths)))| OutputState {
                finished: resume_state.get(number).cloned(),
                ..output_state(output, feed, source.info(), lengths)
            });
        let worker = Worker {
            staging_dir: StagingDir::new(&node, token, planned.plan.journal.staged),
            output_states: output_states.collect(),
            resources,
            sync: planned.plan.intent.sync,
            may_repeat: schedule != Schedule::Here,
            local: ProcessState::default(),
        };
        if schedule == Schedule::Elsewhere {
            claims(&worker.staging_dir).mark_folder()?;
        }
        Ok(Some(DistributedJob {
            plan: planned.plan,
            token,
            worker: worker.into(),
            generation: generation(&node)?,
            overwrite: self.options.write.overwrite,
            parent: planned.parent,
            transaction: transaction.into(),
        }))
    }

    /// Makes a [`Job::labels`] fit the image that `image` is to write, unless that has been done.
    pub fn along_with(self, image: &DistributedJob) -> Result<Self> {
        let (node, destination) = (&image.worker.staging_dir.node, self.destination()?);
        let Some(parent) = image.parent.clone() else { return Ok(self) };
        if generation(node)? != image.generation {
            return Ok(self);
        }
        let displaced =
            image.plan.intent.retire.iter().chain(image.plan.outputs[1..].iter().map(|output| &output.path));
        if displaced
            .filter(|path| path.starts_with(LABELS))
            .any(|path| destination.path().starts_with(node.join(path).path()))
        {
            refuse!(
                destination,
                "the job that writes its image replaces it too. Give these labels to that job, in labels="
            );
        }
        Ok(self.bound_to(parent))
    }
}

fn output_state(
    output: &Output,
    feed: &Feed,
    given: &SourceInfo,
    lengths: &Option<BlockLengths>,
) -> OutputState {
    let blocks = match feed.blocks(Some(lengths)) {
        Some(lengths) => SourceBlocks::of_lengths(lengths),
        None => usual_blocks(&output.pyramid, feed.source.info()),
    };
    OutputState {
        pyramid: output.pyramid.clone(),
        gather_bytes: volume(&blocks.largest)
            .saturating_mul(given.dtype.size())
            .clamp(GATHER_BYTES.0, GATHER_BYTES.1),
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

/// Whole blocks of the source, which are also whole cells of as many levels as their size allows.
fn usual_blocks(pyramid: &Pyramid, source: &SourceInfo) -> SourceBlocks {
    let (shape, size) = (&source.shape, source.dtype.size());
    let limit = (volume(shape) * size / USUAL_BLOCKS.0).min(USUAL_BLOCKS.1);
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
    SourceBlocks::regular(shape, &read_shape(&Grid::new(shape, &block), source, USUAL_BLOCKS.1))
}

impl DistributedJob {
    /// Where it writes.
    pub fn address(&self) -> Address {
        Address::from(&self.worker.staging_dir.node)
    }

    /// Whether the job is yet to replace stored pixels.
    pub fn is_replacing(&self) -> Result<bool> {
        Ok(self.plan.journal.staged && generation(&self.worker.staging_dir.node)? == self.generation)
    }

    /// Every task, each after those that it needs.
    pub fn tasks(&self) -> Vec<Task> {
        self.worker
            .output_states
            .iter()
            .enumerate()
            .flat_map(|(output, output_state)| tasks(output, output_state))
            .collect()
    }

    /// Begins the write unless that has been done, and returns what runs its tasks.
    pub fn begin(&self) -> Result<Arc<Worker>> {
        let (_running, staging_dir) = (self.worker.enter()?, &self.worker.staging_dir);
        if self.transaction.lock().is_none() && !claims(staging_dir).is_marked()? {
            finish_pending_commit(&staging_dir.node)?;
            let mut transaction = NodeWrite::open(&staging_dir.node, self.token)?;
            let begun = self
                .check_destination()
                .and_then(|()| self.plan.begin(&mut transaction))
                .and_then(|()| claims(staging_dir).mark_folder());
            match begun {
                Ok(()) => transaction.suspend()?,
                Err(error) => return Err(transaction.fail(error)),
            }
        }
        Ok(self.worker.clone())
    }

    /// Refuses a destination that is no longer what the plan was made for.
    fn check_destination(&self) -> Result<()> {
        let (node, journal) = (&self.worker.staging_dir.node, &self.plan.journal);
        let is_continued = journal.work.id != self.token;
        let is_taken = match ExistingNode::of(node)? {
            _ if is_continued => Journal::of(node)?.is_none_or(|earlier| earlier.work.id != journal.work.id),
            ExistingNode::Unfinished(_) => !self.overwrite,
            _ if journal.staged => false,
            _ => journal.written.entries(node)?.iter().any(|entry| node.join(entry).exists().unwrap_or(true)),
        };
        if is_taken || generation(node)? != self.generation {
            let problem = "it has been written since this job was made, by another or by this very job. Make the job again";
            return Err(Error::new(ErrorKind::Exists, problem).at(node));
        }
        Ok(())
    }

    /// The bytes of the blocks that have been computed, about, and of all.
    pub fn progress(&self) -> Result<(u64, u64)> {
        let Worker { staging_dir, output_states, local, may_repeat, .. } = &*self.worker;
        let total = output_states
            .iter()
            .map(|output_state| (volume(&output_state.blocks.shape()) * output_state.dtype.size()) as u64)
            .sum();
        if !may_repeat {
            return Ok((local.workers.done(), total));
        }
        let bytes = |name: &String| {
            let (output, block) = name.split_once('-')?;
            let output_state = output_states.get(output.parse::<usize>().ok()?)?;
            Some(
                (Region::volume(&output_state.blocks.region(block.parse().ok()?)) * output_state.dtype.size())
                    as u64,
            )
        };
        Ok((claims(staging_dir).list()?.iter().filter_map(bytes).sum(), total))
    }

    /// Commits, once every task has run.
    pub fn finish(&self, outcome: Outcome, monitor: &mut dyn Monitor) -> Result<Summary> {
        let Worker { staging_dir, resources, .. } = &*self.worker;
        let _running = self.worker.enter()?;
        self.worker.wait_for_uploads()?;
        // Labels that only get new lower levels are read here.
        let kept = self.plan.outputs[outcome.0.len()..].iter().map(|output| {
            open_source(staging_dir.node.join(&output.pyramid.levels[0].path), None).map(OutputPixels::Unread)
        });
        let pixels = outcome
            .0
            .into_iter()
            .map(|stored| Ok(OutputPixels::Stored(stored)))
            .chain(kept)
            .collect::<Result<_>>()?;
        let held = self.transaction.lock().take();
        let transaction = held.map_or_else(
            || NodeWrite::rejoin(&staging_dir.node, self.token, self.plan.journal.clone()),
            Ok,
        )?;
        let (plan, resources) = (self.plan.clone(), resources.clone());
        Run { transaction, plan, resources, resume_state: Vec::new(), vectors: Vectors::detect() }
            .finish(pixels, monitor)
    }

    /// Ends a write that failed, and says whether there is work to resume. Tasks that are still running can store no more.
    pub fn abandon(&self) -> Result<bool> {
        self.worker.stop();
        self.transaction.lock().take().map_or(Ok(false), |transaction| transaction.end())
    }

    #[cfg(test)]
    pub(super) fn lanes_mut(&mut self) -> &mut [OutputState] {
        &mut Arc::get_mut(&mut self.worker).expect("no task has begun").output_states
    }
}

//! A job that is spread over tasks: its beginning and its end.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::blocks::Blocks;
use super::claim::claims;
use super::tasks::{Task, tasks};
use super::worker::{Lane, Local, Outcome, Worker};
use crate::commit::{Occupant, Site, Token, Transaction, settle};
use crate::error::{Error, ErrorKind, Result, refuse};
use crate::grid::{Dims, Grid, Region, volume, zip_with};
use crate::ngff::LABELS;
use crate::runtime::Monitor;
use crate::simd::Vectors;
use crate::source::{Source, SourceInfo, open_source};
use crate::store::Stamp;
use crate::write::plan::{Feed, Output, Parent, Plan, Pyramid, generation};
use crate::write::pull::{read_shape, tiers};
use crate::write::run::{Pixels, Run, or_abandon, prepare};
use crate::write::{Job, Summary};

/// A gather takes about as much as a block holds, within these bounds.
const GATHER_BYTES: (usize, usize) = (8 << 20, 32 << 20);
/// A source without blocks of its own is cut into about this many, of at most this size.
const USUAL_BLOCKS: (usize, usize) = (64, 32 << 20);

/// The lengths of a source's blocks, for each of its axes.
pub type Lengths = Vec<Vec<usize>>;

/// When and where the tasks run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Schedule {
    /// Now, in this process, each once.
    Here,
    /// Now, anywhere.
    Elsewhere,
    /// Some time, anywhere. Nothing is touched until [`Spread::begin`], and no lock is held between tasks.
    Later,
}

/// A planned job, and the means to end it.
#[derive(Serialize, Deserialize)]
pub struct Spread {
    plan: Plan,
    token: Token,
    worker: Arc<Worker>,
    /// What the destination held when the plan was made.
    generation: Vec<Stamp>,
    overwrite: bool,
    #[serde(skip)]
    parent: Option<Parent>,
    #[serde(skip)]
    run: Mutex<Option<Run>>,
}

impl Job<'_> {
    /// Plans the job as tasks, and begins it unless that is for later.
    ///
    /// `lengths` has an entry for the source and for each of its labels; `None` leaves the blocks to us.
    pub fn spread(
        &self,
        lengths: &[Option<Lengths>],
        schedule: Schedule,
        monitor: &mut dyn Monitor,
    ) -> Result<Spread> {
        let (node, token, sources) = (self.destination()?, Token::new(), self.sources());
        assert_eq!(lengths.len(), sources.len(), "there is one entry for each source");
        for (source, lengths) in sources.iter().zip(lengths) {
            let info = source.info();
            if lengths
                .as_ref()
                .is_some_and(|lengths| *Blocks::of_lengths(lengths.clone()).shape() != *info.shape)
            {
                refuse!(
                    "{}: its blocks don't add up to its shape {:?}. Correct them",
                    info.origin,
                    info.shape
                );
            }
        }
        let (planned, resources, run) = match schedule {
            Schedule::Later => {
                let (planned, resources) = prepare(self)?;
                planned.notices.iter().try_for_each(|notice| monitor.notice(notice))?;
                (planned, resources, None)
            }
            _ => Run::begin(self, token, monitor)
                .map(|(run, planned)| (planned, run.resources.clone(), Some(run)))?,
        };
        let outputs = planned.plan.outputs.iter().zip(&planned.feeds).zip(sources.iter().zip(lengths));
        let lanes = outputs
            .map(|((output, feed), (source, lengths))| lane(output, feed, source.info(), lengths.as_ref()));
        let worker = Worker {
            site: Site::new(&node, token, planned.plan.journal.staged),
            lanes: lanes.collect(),
            resources,
            sync: planned.plan.intent.sync,
            may_repeat: schedule != Schedule::Here,
            local: Local::default(),
        };
        if schedule == Schedule::Elsewhere {
            claims(&worker.site).make_folder()?;
        }
        Ok(Spread {
            plan: planned.plan,
            token,
            worker: worker.into(),
            generation: generation(&node)?,
            overwrite: self.options.overwrite,
            parent: planned.parent,
            run: run.into(),
        })
    }

    /// Makes a [`Job::labels`] fit the image that `image` is to write, unless that has been done.
    pub fn along_with(self, image: &Spread) -> Result<Self> {
        let (node, destination) = (&image.worker.site.node, self.destination()?);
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
                "{destination}: the job that writes its image replaces it too. Give these labels to that job, in labels="
            );
        }
        Ok(self.bound_to(parent))
    }
}

fn lane(output: &Output, feed: &Feed, given: &SourceInfo, lengths: Option<&Lengths>) -> Lane {
    let blocks = match lengths {
        Some(lengths) => Blocks::of_lengths(
            feed.origins.iter().map(|origin| origin.map_or(vec![1], |axis| lengths[axis].clone())),
        ),
        None => usual_blocks(&output.pyramid, feed.source.info()),
    };
    Lane {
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
    }
}

/// Whole blocks of the source, which are also whole cells of as many levels as their size allows.
fn usual_blocks(pyramid: &Pyramid, source: &SourceInfo) -> Blocks {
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
    Blocks::regular(shape, &read_shape(&Grid::new(shape, &block), source, USUAL_BLOCKS.1))
}

impl Spread {
    /// The absolute path of what is written.
    pub fn path(&self) -> &std::path::Path {
        self.worker.site.node.path()
    }

    /// Whether the job is yet to replace stored pixels.
    pub fn is_replacing(&self) -> Result<bool> {
        Ok(self.plan.journal.staged && generation(&self.worker.site.node)? == self.generation)
    }

    /// Every task, each after those that it needs.
    pub fn tasks(&self) -> Vec<Task> {
        self.worker.lanes.iter().enumerate().flat_map(|(output, lane)| tasks(output, lane)).collect()
    }

    /// Begins the write unless that has been done, and returns what runs its tasks.
    pub fn begin(&self) -> Result<Arc<Worker>> {
        let site = &self.worker.site;
        if self.run.lock().is_none() && !claims(site).exists()? {
            settle(&site.node)?;
            let mut transaction = Transaction::open(&site.node, self.token)?;
            let begun = self
                .check_destination()
                .and_then(|()| transaction.begin(self.plan.journal.clone()))
                .and_then(|()| claims(site).make_folder());
            or_abandon(begun, transaction)?.1.suspend()?;
        }
        Ok(self.worker.clone())
    }

    /// Refuses a destination that is no longer what the plan was made for.
    fn check_destination(&self) -> Result<()> {
        let (node, journal) = (&self.worker.site.node, &self.plan.journal);
        let is_taken = match Occupant::of(node)? {
            Occupant::Unfinished(_) => !self.overwrite,
            _ if journal.staged => false,
            _ => journal.written.entries(node)?.iter().any(|entry| node.join(entry).exists().unwrap_or(true)),
        };
        if is_taken || generation(node)? != self.generation {
            let problem = "it has been written since this job was made, by another or by this very job. Make the job again";
            return Err(Error::new(ErrorKind::Exists, problem).about(node));
        }
        Ok(())
    }

    /// The bytes of the blocks that have been computed, about, and of all.
    pub fn progress(&self) -> Result<(u64, u64)> {
        let Worker { site, lanes, local, may_repeat, .. } = &*self.worker;
        let total = lanes.iter().map(|lane| (volume(&lane.blocks.shape()) * lane.dtype.size()) as u64).sum();
        if !may_repeat {
            return Ok((local.crew.done(), total));
        }
        let bytes = |name: &String| {
            let (output, block) = name.split_once('-')?;
            let lane = lanes.get(output.parse::<usize>().ok()?)?;
            Some((Region::volume(&lane.blocks.region(block.parse().ok()?)) * lane.dtype.size()) as u64)
        };
        Ok((claims(site).list()?.iter().filter_map(bytes).sum(), total))
    }

    /// Commits, once every task has run.
    pub fn finish(&self, outcome: Outcome, monitor: &mut dyn Monitor) -> Result<Summary> {
        let Worker { site, resources, .. } = &*self.worker;
        // Labels that only get new lower levels are read here.
        let kept = self.plan.outputs[outcome.0.len()..].iter().map(|output| {
            open_source(site.node.join(&output.pyramid.levels[0].path).path(), None).map(Pixels::Unread)
        });
        let pixels = outcome
            .0
            .into_iter()
            .map(|stored| Ok(Pixels::Stored(stored)))
            .chain(kept)
            .collect::<Result<_>>()?;
        let run = match self.run.lock().take() {
            Some(run) => run,
            None => Run {
                transaction: Transaction::rejoin(&site.node, self.token, self.plan.journal.clone())?,
                plan: self.plan.clone(),
                resources: resources.clone(),
                vectors: Vectors::detect(),
            },
        };
        run.finish(pixels, monitor)
    }

    /// Ends a write that failed. Tasks that are still running can store no more.
    pub fn abandon(&self) -> Result<()> {
        self.worker.stop();
        self.run.lock().take().map_or(Ok(()), |run| run.transaction.abandon())
    }

    #[cfg(test)]
    pub(super) fn lanes_mut(&mut self) -> &mut [Lane] {
        &mut Arc::get_mut(&mut self.worker).expect("no task has begun").lanes
    }
}

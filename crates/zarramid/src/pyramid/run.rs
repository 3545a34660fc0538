//! Running a job: plan, lock, pull each output through the cascade, commit.

use serde::{Deserialize, Serialize};

use super::cascade::{Cascade, FileSink, FileTarget, Memory, Sample, Tools, Totals};
use super::job::Job;
use super::live::repair_live_image;
use super::local::pull;
use super::plan::{Output, Planned, WritePlan, check_levels_replaceable};
use super::resources::Resources;
use super::resume::{
    ReadBack, ResumeState, ResumeStatus, check_sources, check_unchanged, confirm, excusing, status, survey,
    unless_overwritten,
};
use super::summary::Summary;
use crate::base::{
    BlockLengths, Error, ErrorKind, Monitor, ProgressRange, Result, Vectors, Workers, with_workers,
};
use crate::formats::{SharedSource, Source};
use crate::storage::RunId;
use crate::zarr::{
    ArrayLayout, Contrast, Journal, LABELS, Node, NodeWrite, StagingDir, Subtree, Version, WriteState,
    contrast, finish_pending_commit,
};

/// What became of one output's pixels.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct OutputResult {
    pub contrasts: Vec<Contrast>,
    pub totals: Totals,
}

/// An output's pixels when its write is to be finished.
pub(super) enum OutputPixels<'a> {
    Unread(SharedSource<'a>),
    Stored(OutputResult),
}

/// A write that has begun, and holds the lock.
pub(super) struct Run {
    pub transaction: NodeWrite,
    pub plan: WritePlan,
    pub resources: Resources,
    pub resume_state: ResumeState,
    pub vectors: Vectors,
}

impl Job<'_> {
    /// Runs the job. If it fails, it leaves nothing that a reader would take for an image.
    pub fn run(&self, monitor: &mut dyn Monitor) -> Result<Summary> {
        run(self, monitor)
    }
}

pub(super) fn run(job: &Job, monitor: &mut dyn Monitor) -> Result<Summary> {
    let Some((prepared, transaction)) = begin(job, &[], RunId::new(), monitor)? else {
        return Ok(Summary { path: job.address()?.path().into(), was_finished: true, ..Summary::default() });
    };
    let Prepared { planned: Planned { plan, feeds, .. }, resources, resume_state } = prepared;
    let mut run = Run { transaction, plan, resources, resume_state, vectors: job.vectors };
    let pixels = feeds.into_iter().map(|feed| OutputPixels::Unread(feed.source)).collect();
    let Some(preprocess) = job.preprocess else { return run.finish(pixels, monitor) };
    // What the prelude makes may differ from run to run, and writing it again costs little.
    run.resume_state.clear();
    run.plan.resumed.clear();
    let (staging_dir, total) = (run.transaction.staging_dir(), run.plan.pixel_bytes());
    let afresh = |workers: &Workers| {
        preprocess.run(&staging_dir, workers).and_then(|()| remove_levels(&run.plan.outputs[0], &staging_dir))
    };
    match with_workers(run.resources.threads, total, &mut ProgressRange(monitor, 0..95), afresh) {
        Ok(()) => run.finish(pixels, &mut ProgressRange(monitor, 95..100)),
        Err(error) => Err(run.fail(error)),
    }
}

/// Removes whatever an earlier run has written of the output.
fn remove_levels(output: &Output, staging_dir: &StagingDir) -> Result<()> {
    let mut written = output.pyramid.levels.iter().filter(|level| level.is_written);
    written.try_for_each(|level| staging_dir.target.join(&level.path).remove())
}

/// A job that is ready to begin.
pub(super) struct Prepared<'a> {
    pub planned: Planned<'a>,
    pub resources: Resources,
    pub resume_state: ResumeState,
}

/// The job's plan; `None` if it resumes a write that is finished. `blocks` are those of its sources under dask.
pub(super) fn plan_unless_finished<'a>(
    job: &Job<'a>,
    blocks: &[Option<BlockLengths>],
    monitor: &mut dyn Monitor,
) -> Result<Option<Planned<'a>>> {
    let node = job.destination()?;
    let planned = match status(job)? {
        ResumeStatus::Finished => return Ok(None),
        ResumeStatus::Due(planned) => planned,
        ResumeStatus::Alike(mut planned) => {
            let (threads, total) = (Resources::new(&planned, job)?.threads, planned.plan.pixel_bytes());
            match with_workers(threads, total, monitor, |workers| confirm(job, &planned, blocks, workers)) {
                Ok(true) => return Ok(None),
                Err(error) if error.kind() == ErrorKind::Exists => {
                    return unless_overwritten(&node).and(Err(error));
                }
                Err(error) => return Err(error),
                // An earlier run may have begun to write it again too.
                Ok(false)
                    if Journal::of(&node)?
                        .is_some_and(|earlier| earlier.work.job.as_deref() != job.options.job_name()) =>
                {
                    unless_overwritten(&node)?
                }
                Ok(false) => {}
            }
            check_levels_replaceable(&node)?;
            planned.notices.push(format!(
                "{node}: some of its files are empty, as after a loss of power, so it is written again"
            ));
            planned.is_confirmed = true;
            planned
        }
    };
    if let Some((_, file)) = &job.packed {
        return Err(Error::new(ErrorKind::Exists, "it lacks some of what this write would make").at(file));
    }
    Ok(Some(planned))
}

/// Finds what of the job is done. It changes nothing.
pub(super) fn prepare<'a>(
    job: &Job<'a>,
    mut planned: Planned<'a>,
    blocks: &[Option<BlockLengths>],
    token: RunId,
    monitor: &mut dyn Monitor,
) -> Result<Prepared<'a>> {
    let resources = Resources::new(&planned, job)?;
    let total = planned.plan.pixel_bytes();
    let resume_state = with_workers(resources.threads, total, monitor, |workers| {
        check_sources(&planned, resources.read_limit(), workers)?;
        survey(&mut planned, job, blocks, token, workers)
    })?;
    planned.notices.iter().try_for_each(|notice| monitor.notice(notice))?;
    Ok(Prepared { planned, resources, resume_state })
}

/// Locks the destination and records the write, unless it is finished.
pub(super) fn begin<'a>(
    job: &Job<'a>,
    blocks: &[Option<BlockLengths>],
    token: RunId,
    monitor: &mut dyn Monitor,
) -> Result<Option<(Prepared<'a>, NodeWrite)>> {
    let node = job.destination()?;
    finish_pending_commit(&node)?;
    if job.sources().is_empty() && WriteState::of(&node)? == Some(WriteState::Stale) {
        // Level 0 may stay, with frames of a killed append. What can't be repaired is about to be made again.
        let _ = with_workers(1, 1, monitor, |workers| Ok(repair_live_image(&node, workers)))?;
    }
    // Planning first lets a refusal leave no trace. Only the plan made under the lock can be trusted.
    let Some(draft) = plan_unless_finished(job, blocks, monitor)? else {
        // The list of labels has a lock of its own.
        let list = node.parent().filter(|folder| folder.name() == LABELS).unwrap_or(node.join(LABELS));
        return [node, list].iter().try_for_each(WriteState::tidy).map(|()| None);
    };
    Resources::new(&draft, job)?;
    let mut transaction = NodeWrite::open(&node, token)?;
    let mut begin_locked = || {
        let planned = match status(job)? {
            ResumeStatus::Due(planned) => Some(planned),
            ResumeStatus::Alike(planned) if draft.is_confirmed => {
                Some(Planned { notices: draft.notices.clone(), ..planned })
            }
            _ => plan_unless_finished(job, blocks, monitor)?,
        };
        let prepared = planned.map(|planned| prepare(job, planned, blocks, token, monitor)).transpose()?;
        prepared.iter().try_for_each(|prepared| prepared.planned.plan.begin(&mut transaction))?;
        Ok(prepared)
    };
    let begun = begin_locked();
    match begun {
        Ok(Some(prepared)) => Ok(Some((prepared, transaction))),
        Ok(None) => transaction.suspend().map(|()| None),
        Err(error) => Err(transaction.fail(error)),
    }
}

impl Run {
    /// Stores the pixels that are still unread, one entry for each output, and commits.
    pub fn finish(self, pixels: Vec<OutputPixels>, monitor: &mut dyn Monitor) -> Result<Summary> {
        let total = self.plan.pixel_bytes();
        let staged =
            with_workers(self.resources.threads, total, monitor, |workers| self.stage(pixels, workers))
                .and_then(|summary| monitor.progress(total, total).map(|()| summary));
        match staged {
            Ok(summary) => {
                self.transaction.commit(&self.plan.intent).map(|()| Summary { pixel_bytes: total, ..summary })
            }
            Err(error) => Err(self.fail(error)),
        }
    }

    /// Ends the run, and returns `error`. If that is about a file of a source, a resume allows for its repair.
    fn fail(mut self, error: Error) -> Error {
        if let Some(work) = excusing(&self.plan, &error) {
            let _ = self.transaction.record(work);
        }
        self.transaction.fail(error)
    }

    /// Does all that comes before the commit.
    fn stage(&self, pixels: Vec<OutputPixels>, workers: &Workers) -> Result<Summary> {
        let staging_dir = self.transaction.staging_dir();
        // These come first, so that a failure among them doesn't come after hours.
        let staging = self.transaction.staging();
        if let Some(tables) = &self.plan.tables {
            tables.stage(&staging, &staging_dir.workspace, workers)?;
        }
        let copy = |(subtree, version): &(Subtree, Version)| {
            let place = staging.join(&subtree.to);
            (!subtree.is_shallow).then(|| place.remove()).transpose()?;
            subtree.copy(&place, *version, &staging_dir.workspace, workers)
        };
        self.plan.copies.iter().try_for_each(copy)?;
        let memory = self.resources.memory(&staging_dir);
        let store = |(number, pixels)| match pixels {
            OutputPixels::Unread(source) => self.pull(number, &source, &memory, workers),
            OutputPixels::Stored(stored) => Ok(stored),
        };
        let stored: Result<Vec<OutputResult>> = pixels.into_iter().enumerate().map(store).collect();
        // After a failure too, since a resume has use for what is on its way.
        let sent = memory.uploads.wait();
        let stored = stored.and_then(|stored| sent.map(|()| stored))?;

        let mut outputs = self.plan.outputs.clone();
        if let Some(node) = Node::read_unless_emptied(&staging_dir.node)? {
            outputs[0].absorb(&self.plan.inherited, node.attributes);
        }
        let mut summary = Summary { path: staging_dir.node.path().into(), written: 1, ..Summary::default() };
        for (number, (output, OutputResult { contrasts, mut totals })) in
            outputs.iter().zip(stored).enumerate()
        {
            summary.files += totals.count();
            summary.stored_bytes += totals.bytes;
            self.plan.resumed.get(number).inspect(|files| totals.extend(0, files));
            self.transaction.stage(&output.documents(&contrasts, &totals.files))?;
        }
        if self.plan.intent.sync {
            self.transaction.sync(workers)?;
        }
        self.plan.preconditions.iter().try_for_each(|precondition| precondition.check())?;
        check_unchanged(&self.plan, workers)?;
        Ok(summary)
    }

    fn pull(
        &self,
        number: usize,
        source: &dyn Source,
        memory: &Memory,
        workers: &Workers,
    ) -> Result<OutputResult> {
        let (output, staging_dir) = (&self.plan.outputs[number], &self.transaction.staging_dir());
        let (pyramid, finished) = (&output.pyramid, self.resume_state.get(number));
        if source.info().is_blank {
            let ArrayLayout { shape, dtype, .. } = &pyramid.levels[0].layout;
            let channels = output
                .display
                .as_ref()
                .map_or(0, |display| display.channel_axis.map_or(1, |axis| shape[axis]));
            return Ok(OutputResult {
                contrasts: vec![contrast(Vec::new(), *dtype); channels],
                ..OutputResult::default()
            });
        }
        let read_back =
            finished.map(|finished| ReadBack::new(&pyramid.levels[0], staging_dir, finished)).transpose()?;
        if !pyramid.levels[0].is_written {
            // Nothing is known of lower levels that an earlier run made from a stored level 0.
            remove_levels(output, staging_dir)?;
        }
        let sample = output.display.as_ref().map(|display| Sample::new(&pyramid.levels[0].layout, display));
        let files = FileSink::new(
            pyramid,
            FileTarget { staging_dir, output: number, write_back: self.plan.intent.sync, finished },
            memory,
        );
        let tools = Tools {
            sink: &files,
            relay: None,
            sample: sample.as_ref(),
            memory,
            workers,
            vectors: self.vectors,
        };
        pull(
            source,
            pyramid,
            self.resources.read_limit(),
            read_back.as_ref(),
            &Cascade::new(pyramid, tools),
            workers,
        )?;
        Ok(OutputResult {
            contrasts: sample.map(Sample::into_contrasts).unwrap_or_default(),
            totals: files.totals(),
        })
    }
}

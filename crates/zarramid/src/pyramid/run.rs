//! Runs a job: plans, locks, feeds each output through the cascade, and commits.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::cascade::{Cascade, CascadeContext, FileSink, FileTarget, Memory, Sample, Totals};
use super::job::Job;
use super::live::repair_live_image;
use super::local::{Feed, feed_cascades};
use super::plan::{Output, Planned, Precondition, WritePlan, check_levels_replaceable};
use super::resources::Resources;
use super::resume::{
    ReadBack, ResumeState, ResumeStatus, SourceListings, check_no_pending_overwrite, check_result,
    check_sources, check_unchanged, find_resume_state, identity_without_damaged_file, resume_status,
};
use super::summary::Summary;
use crate::base::{
    BlockLengths, Error, ErrorKind, Monitor, ProgressRange, Result, Vectors, Workers, save_timings,
    with_workers,
};
use crate::formats::{SharedSource, Source};
use crate::ops::{CallLimit, share_blocks};
use crate::storage::{EntryKind, Location, RunId, Snapshot};
use crate::zarr::{
    ArrayLayout, Attributes, Contrast, Document, Journal, LABELS, Node, NodeWrite, StagingDir, Subtree,
    TABLES, Version, WriteState, ZarrFormat, contrast, finish_pending_commit,
};

/// The contrast limits and file totals of an output whose pixels are stored.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct OutputResult {
    pub contrasts: Vec<Contrast>,
    pub totals: Totals,
}

/// The state of an output's pixels when [`Run::finish`] is called.
pub(super) enum OutputPixels<'a> {
    Unread(SharedSource<'a>),
    Stored(OutputResult),
}

/// A write that has begun, and holds the lock.
pub(super) struct Run {
    pub node_write: NodeWrite,
    pub plan: WritePlan,
    pub resources: Resources,
    pub resume_state: ResumeState,
    pub vectors: Vectors,
    pub turns: Option<Arc<CallLimit>>,
}

impl Job<'_> {
    /// Runs the job. A failed job leaves nothing that a reader would mistake for an image.
    pub fn run(&self, monitor: &mut dyn Monitor) -> Result<Summary> {
        let Some((prepared, node_write)) = begin(self, &[], RunId::new(), monitor)? else {
            return Ok(Summary {
                path: self.address()?.path().into(),
                was_finished: true,
                ..Summary::default()
            });
        };
        let Prepared { planned: Planned { plan, feeds, .. }, resources, resume_state } = prepared;
        let mut run = Run {
            node_write,
            plan,
            resources,
            resume_state,
            vectors: self.vectors,
            turns: self.turns.clone(),
        };
        let pixels = feeds.into_iter().map(|feed| OutputPixels::Unread(feed.source)).collect();
        let Some(preprocess) = self.preprocess else { return run.finish(pixels, monitor) };
        // Preprocessing may not be repeatable, and writing its result again costs little.
        run.resume_state.clear();
        run.plan.resumed.clear();
        let (staging_dir, total) = (run.node_write.staging_dir(), run.plan.pixel_bytes());
        let preprocess_step = |workers: &Workers| {
            preprocess
                .run(&staging_dir, run.resources.memory(&staging_dir).pixel_store(), workers)
                .and_then(|()| remove_levels(&run.plan.outputs[0], &staging_dir))
        };
        let preprocessed = preprocess.distribute(&staging_dir, &mut ProgressRange(monitor, 0..90)).and_then(
            |is_distributed| {
                let rest = &mut ProgressRange(monitor, if is_distributed { 90..95 } else { 0..95 });
                with_workers(run.resources.threads, total, rest, preprocess_step)
            },
        );
        match preprocessed {
            Ok(()) => run.finish(pixels, &mut ProgressRange(monitor, 95..100)),
            Err(error) => Err(run.fail(error)),
        }
    }
}

/// Returns the result of an output whose pixels all have the fill value.
fn blank_result(output: &Output) -> OutputResult {
    let ArrayLayout { shape, dtype, .. } = &output.pyramid.levels[0].layout;
    let channels =
        output.display.as_ref().map_or(0, |display| display.channel_axis.map_or(1, |axis| shape[axis]));
    OutputResult { contrasts: vec![contrast(Vec::new(), *dtype); channels], ..OutputResult::default() }
}

/// Removes the levels of `output` that an earlier run has written.
fn remove_levels(output: &Output, staging_dir: &StagingDir) -> Result<()> {
    let mut written = output.pyramid.levels.iter().filter(|level| level.is_written);
    written.try_for_each(|level| staging_dir.target.join(&level.path).remove())
}

pub(super) struct Prepared<'a> {
    pub planned: Planned<'a>,
    pub resources: Resources,
    pub resume_state: ResumeState,
}

/// Plans the job, or returns `None` if it resumes a finished write.
/// `blocks` has the dask block lengths of each source, and is empty for a local run.
pub(super) fn plan_unless_finished<'a>(
    job: &Job<'a>,
    blocks: &[Option<BlockLengths>],
    monitor: &mut dyn Monitor,
) -> Result<Option<Planned<'a>>> {
    let node = job.destination()?;
    let planned = match resume_status(job)? {
        ResumeStatus::Finished => return Ok(None),
        ResumeStatus::Pending(planned) => planned,
        ResumeStatus::MetadataMatches(mut planned) => {
            let (threads, total) = (Resources::new(&planned, job)?.threads, planned.plan.pixel_bytes());
            match with_workers(threads, total, monitor, |workers| {
                check_result(job, &planned, blocks, workers)
            }) {
                Ok(true) => return Ok(None),
                Err(error) if error.kind() == ErrorKind::Exists => {
                    return check_no_pending_overwrite(&node).and(Err(error));
                }
                Err(error) => return Err(error),
                // A journal of this same job is from an earlier attempt to rewrite the result.
                Ok(false)
                    if Journal::of(&node)?
                        .is_some_and(|earlier| earlier.work.job.as_deref() != job.options.job_name()) =>
                {
                    check_no_pending_overwrite(&node)?
                }
                Ok(false) => {}
            }
            check_levels_replaceable(&node)?;
            planned.notices.push(format!(
                "{node}: some files are empty, probably after a power loss, so the image is written again"
            ));
            planned.rewrites_damaged_result = true;
            planned
        }
    };
    if let Some((_, file)) = &job.packed {
        return Err(
            Error::new(ErrorKind::Exists, "this zip file lacks some of what this write would make").at(file)
        );
    }
    Ok(Some(planned))
}

/// Checks the sources, and finds the work that an interrupted run has finished. Changes no file.
pub(super) fn prepare<'a>(
    job: &Job<'a>,
    mut planned: Planned<'a>,
    blocks: &[Option<BlockLengths>],
    run_id: RunId,
    monitor: &mut dyn Monitor,
) -> Result<Prepared<'a>> {
    let resources = Resources::new(&planned, job)?;
    let total = planned.plan.pixel_bytes();
    let resume_state = with_workers(resources.threads, total, monitor, |workers| {
        let listings = &SourceListings::default();
        check_sources(&planned, listings, resources.read_limit(), workers)?;
        find_resume_state(&mut planned, job, blocks, listings, run_id, workers)
    })?;
    planned.plan.choose_commit(&job.destination()?)?;
    planned.notices.iter().try_for_each(|notice| monitor.notice(notice))?;
    Ok(Prepared { planned, resources, resume_state })
}

/// Returns a snapshot of a destination for planning, after completing any commit that a writer has left there.
pub(super) fn inspect(node: &Location) -> Result<Snapshot> {
    let (snapshot, is_file) =
        node.both(|| Snapshot::with_documents(node), || Ok(node.is_remote() && node.is_file()?))?;
    if snapshot.files_below(node).is_some_and(|files| files.is_empty()) {
        snapshot.assume_kind(is_file.then_some(EntryKind::File));
    }
    finish_pending_commit(&snapshot.location).map(|()| snapshot)
}

/// Locks the destination and writes the journal. Returns `None` if the job is already finished.
pub(super) fn begin<'a>(
    job: &Job<'a>,
    blocks: &[Option<BlockLengths>],
    run_id: RunId,
    monitor: &mut dyn Monitor,
) -> Result<Option<(Prepared<'a>, NodeWrite)>> {
    let node = job.destination()?;
    let snapshot = inspect(&node)?;
    if job.sources().is_empty() && WriteState::of(&snapshot.location)? == Some(WriteState::Stale) {
        // Level 0 is kept, so repair what a killed append left. If that fails, the rebuild covers it.
        let _ = with_workers(1, 1, monitor, |workers| Ok(repair_live_image(&snapshot.location, workers)))?;
    }
    // Plan before locking, so that a refusal leaves no trace. Only the plan made under the lock is used.
    let draft = plan_unless_finished(&job.clone().seen_through(&snapshot.location), blocks, monitor)?;
    drop(snapshot);
    let Some(draft) = draft else {
        // The labels group has its own lock.
        let list = node.parent().filter(|folder| folder.name() == LABELS).unwrap_or(node.join(LABELS));
        return [node, list].iter().try_for_each(WriteState::tidy).map(|()| None);
    };
    Resources::new(&draft, job)?;
    let mut node_write = NodeWrite::open(&node, run_id)?;
    let job = &job.clone().seen_through(node_write.found());
    let mut begin_locked = || {
        let planned = match resume_status(job)? {
            ResumeStatus::Pending(planned) => Some(planned),
            ResumeStatus::MetadataMatches(planned) if draft.rewrites_damaged_result => {
                Some(Planned { notices: draft.notices.clone(), ..planned })
            }
            _ => plan_unless_finished(job, blocks, monitor)?,
        };
        let prepared = planned.map(|planned| prepare(job, planned, blocks, run_id, monitor)).transpose()?;
        job.attachments.source_snapshot.iter().for_each(|snapshot| snapshot.end());
        prepared.iter().try_for_each(|prepared| prepared.planned.plan.begin(&mut node_write))?;
        Ok(prepared)
    };
    match begin_locked() {
        Ok(Some(prepared)) => Ok(Some((prepared, node_write))),
        Ok(None) => node_write.suspend().map(|()| None),
        Err(error) => Err(node_write.fail(error)),
    }
}

impl Run {
    /// Stores the unread pixels and commits. `pixels` has one entry for each output.
    pub fn finish(self, pixels: Vec<OutputPixels>, monitor: &mut dyn Monitor) -> Result<Summary> {
        let total = self.plan.pixel_bytes();
        let staged =
            with_workers(self.resources.threads, total, monitor, |workers| self.stage(pixels, workers))
                .and_then(|staged| save_timings().and(monitor.progress(total, total)).map(|()| staged));
        match staged {
            Ok((summary, last)) => {
                let committed = match last {
                    Some(documents) => self.node_write.commit_in_place(&documents),
                    None => self.node_write.commit(&self.plan.intent),
                };
                committed.map(|()| Summary { pixel_bytes: total, ..summary })
            }
            Err(error) => Err(self.fail(error)),
        }
    }

    /// Ends the run and returns `error`. If it blames a source file, a resume accepts a repaired one.
    fn fail(mut self, error: Error) -> Error {
        if let Some(work) = identity_without_damaged_file(&self.plan, &error) {
            let _ = self.node_write.update_identity(work);
        }
        self.node_write.fail(error)
    }

    /// Writes all pixels and metadata, ready for the commit. For a write in place, returns the documents that commit it.
    fn stage(
        &self,
        pixels: Vec<OutputPixels>,
        workers: &Workers,
    ) -> Result<(Summary, Option<Vec<Document>>)> {
        let staging_dir @ StagingDir { node, .. } = &self.node_write.staging_dir();
        let staging = &if self.plan.is_in_place { node.clone() } else { self.node_write.staging() };
        // Tables and copies come first, so that they don't fail after hours of work on the pixels.
        self.stage_attachments(staging, &staging_dir.workspace, workers)?;
        let memory = self.resources.memory(staging_dir);
        let store = || self.store_pixels(pixels, &memory, workers);
        let stored = match &self.turns {
            Some(turns) => turns.run(store),
            None => store(),
        };
        let described = stored.and_then(|stored| {
            let ((), attributes) =
                node.both(|| memory.uploads.wait_for_files(), || self.current_attributes(node))?;
            self.stage_documents(stored, attributes, staging)
        });
        // Wait even after a failure, since a resume can use the files in flight.
        let uploaded = memory.uploads.wait();
        let staged = described.and_then(|staged| uploaded.map(|()| staged))?;
        if self.plan.intent.sync {
            self.node_write.sync(workers)?;
        }
        node.each(&self.plan.preconditions, Precondition::check)?;
        check_unchanged(&self.plan, workers).map(|()| staged)
    }

    /// Writes the tables, the copies of other nodes, and the `OME` folder.
    fn stage_attachments(&self, staging: &Location, workspace: &Location, workers: &Workers) -> Result<()> {
        if let Some(tables) = &self.plan.tables {
            self.node_write.may_have_leftovers().then(|| staging.join(TABLES).remove()).transpose()?;
            tables.stage(staging, workspace, workers)?;
        }
        let copy = |(subtree, version): &(Subtree, Version)| {
            let target = staging.join(&subtree.to);
            (!subtree.is_shallow).then(|| target.remove()).transpose()?;
            subtree.copy(&target, *version, workspace, workers)
        };
        self.plan.copies.iter().try_for_each(copy)?;
        self.plan.ome_folder.stage(staging, workspace)
    }

    /// Reads the destination's attributes, which other programs may have changed during the write.
    fn current_attributes(&self, node: &Location) -> Result<Option<Attributes>> {
        let is_v3 = self.plan.outputs[0].pyramid.levels[0].layout.format == ZarrFormat::V3;
        if self.plan.is_in_place && is_v3 && !node.join("zarr.json").is_file()? {
            return Ok(None);
        }
        Ok(Node::read_unless_emptied(node)?.map(|node| node.attributes))
    }

    fn stage_documents(
        &self,
        stored: Vec<OutputResult>,
        attributes: Option<Attributes>,
        staging: &Location,
    ) -> Result<(Summary, Option<Vec<Document>>)> {
        let (mut outputs, mut nodes) = (self.plan.outputs.clone(), Vec::new());
        attributes.into_iter().for_each(|now| outputs[0].adopt_changed_attributes(&self.plan.inherited, now));
        let path = self.node_write.staging_dir().node.path().into();
        let mut summary = Summary { path, written: 1, ..Summary::default() };
        for (number, (output, OutputResult { contrasts, mut totals })) in
            outputs.iter().zip(stored).enumerate()
        {
            summary.files += totals.count();
            summary.stored_bytes += totals.bytes;
            self.plan.resumed.get(number).inspect(|files| totals.extend(0, files));
            nodes.extend(output.documents(&contrasts, &totals.files));
        }
        let own = nodes.iter().position(|(path, _)| path.is_empty()).filter(|_| self.plan.is_in_place);
        let last = own.map(|at| nodes.remove(at).1);
        self.node_write.stage(staging, &nodes).map(|()| (summary, last))
    }

    /// Stores the pixels that are unread: one output after the other, unless some share blocks.
    fn store_pixels(
        &self,
        pixels: Vec<OutputPixels>,
        memory: &Memory,
        workers: &Workers,
    ) -> Result<Vec<OutputResult>> {
        let (mut results, mut numbers, mut sources) = (Vec::new(), Vec::new(), Vec::new());
        for (number, pixels) in pixels.into_iter().enumerate() {
            results.push(match pixels {
                OutputPixels::Stored(stored) => stored,
                OutputPixels::Unread(source) if source.info().is_blank => {
                    blank_result(&self.plan.outputs[number])
                }
                OutputPixels::Unread(source) => {
                    numbers.push(number);
                    sources.push(source);
                    OutputResult::default()
                }
            });
        }
        let together = if share_blocks(&sources) { sources.len() } else { 1 };
        for (numbers, sources) in numbers.chunks(together).zip(sources.chunks(together)) {
            for (&number, result) in numbers.iter().zip(self.pull(numbers, sources, memory, workers)?) {
                results[number] = result;
            }
        }
        Ok(results)
    }

    /// Reads `sources` into the outputs with these `numbers`, in one pass.
    fn pull(
        &self,
        numbers: &[usize],
        sources: &[SharedSource],
        memory: &Memory,
        workers: &Workers,
    ) -> Result<Vec<OutputResult>> {
        let (staging_dir, mut targets) = (&self.node_write.staging_dir(), Vec::new());
        for (&number, source) in numbers.iter().zip(sources) {
            let (output, finished) = (&self.plan.outputs[number], self.resume_state.get(number));
            let first = &output.pyramid.levels[0];
            let read_back =
                finished.map(|finished| ReadBack::new(first, staging_dir, finished)).transpose()?;
            let read_back = read_back.map(|read_back| read_back.for_source(source.info()));
            if !first.is_written {
                // Lower levels aren't logged, so those of an earlier run can't be trusted.
                remove_levels(output, staging_dir)?;
            }
            let sample = output.display.as_ref().map(|display| Sample::new(&first.layout, display));
            let (write_back, is_exclusive) = (self.plan.intent.sync, self.node_write.is_exclusive());
            let target = FileTarget { staging_dir, output: number, write_back, is_exclusive, finished };
            targets.push((
                &output.pyramid,
                read_back,
                sample,
                FileSink::new(&output.pyramid, target, memory),
            ));
        }
        let mut feeds = Vec::new();
        for ((pyramid, read_back, sample, sink), source) in targets.iter().zip(sources) {
            let (sample, has_seams, vectors) = (sample.as_ref(), source.info().reads.is_some(), self.vectors);
            let context = CascadeContext { sink, relay: None, has_seams, sample, memory, workers, vectors };
            feeds.push(Feed {
                source,
                pyramid,
                read_back: read_back.as_ref(),
                cascade: Cascade::new(pyramid, context),
            });
        }
        feed_cascades(&feeds, self.resources.read_limit(), memory, workers)?;
        drop(feeds);
        let result = |(_, _, sample, files): (_, _, Option<Sample>, FileSink)| OutputResult {
            contrasts: sample.map(Sample::into_contrasts).unwrap_or_default(),
            totals: files.totals(),
        };
        Ok(targets.into_iter().map(result).collect())
    }
}

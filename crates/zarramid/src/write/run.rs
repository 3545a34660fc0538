//! Running a job: plan, lock, pull each output through the cascade, commit.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Job;
use super::cascade::{Cascade, Files, Memory, Sample, Target, Tools, Totals};
use super::graph::Lengths;
use super::live::repair;
use super::plan::{Input, Output, Plan, Planned, check_levels_replaceable};
use super::pull::pull;
use super::resources::Resources;
use super::resume::{
    Finished, ReadBack, Salvage, Status, check_sources, check_unchanged, confirm, excusing, status, survey,
    unless_overwritten,
};
use crate::commit::{Journal, Leftover, Site, Token, Transaction, settle};
use crate::error::{Error, ErrorKind, Result};
use crate::grid::Region;
use crate::ngff::{Contrast, LABELS, Subtree, Version, contrast};
use crate::runtime::{Crew, Monitor, Share, supervise};
use crate::simd::Vectors;
use crate::source::Source;
use crate::zarr::{Layout, Node};

/// What a job did.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// The absolute path, or the URL, of what was written.
    pub path: PathBuf,
    /// The bytes of the pixels that were read.
    pub pixel_bytes: u64,
    /// How many chunk or shard files were stored.
    pub files: u64,
    /// The bytes in those files.
    pub stored_bytes: u64,
    /// Whether it resumed a write that was finished already, and so did nothing.
    pub was_finished: bool,
    /// Whether it only copied a store's files, as into an `.ozx`, and read no pixels.
    pub was_copied: bool,
    /// How many images or arrays it wrote; labels that went along with an image don't count.
    pub written: u64,
    /// How many pixels it corrected for illumination.
    pub corrected: u64,
    /// How many of those came out too high for their type.
    pub clipped: u64,
}

impl Summary {
    /// That of a job at `path` which was done in these parts.
    pub(crate) fn of_parts(path: &Path, parts: impl IntoIterator<Item = Self>) -> Self {
        parts.into_iter().fold(
            Self { path: path.into(), was_finished: true, ..Self::default() },
            |sum, part| Self {
                pixel_bytes: sum.pixel_bytes + part.pixel_bytes,
                files: sum.files + part.files,
                stored_bytes: sum.stored_bytes + part.stored_bytes,
                was_finished: sum.was_finished && part.was_finished,
                written: sum.written + part.written,
                corrected: sum.corrected + part.corrected,
                clipped: sum.clipped + part.clipped,
                ..sum
            },
        )
    }
}

/// What became of one output's pixels.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Stored {
    pub contrasts: Vec<Contrast>,
    pub totals: Totals,
}

/// An output's pixels when its write is to be finished.
pub(super) enum Pixels<'a> {
    Unread(Input<'a>),
    Stored(Stored),
}

/// A write that has begun, and holds the lock.
pub(super) struct Run {
    pub transaction: Transaction,
    pub plan: Plan,
    pub resources: Resources,
    pub salvage: Salvage,
    pub vectors: Vectors,
}

/// A step that makes a job's source, and keeps its own work for a resume.
pub(crate) trait Prelude: Sync {
    fn run(&self, site: &Site, crew: &Crew) -> Result<()>;

    /// A place where it would give other pixels than `result` has, if it finds one on at most two blocks.
    fn difference(&self, result: &Finished, crew: &Crew) -> Result<Option<Region>>;
}

pub(super) fn run(job: &Job, monitor: &mut dyn Monitor) -> Result<Summary> {
    let Some((prepared, transaction)) = begin(job, &[], Token::new(), monitor)? else {
        return Ok(Summary { path: job.address()?.path().into(), was_finished: true, ..Summary::default() });
    };
    let Prepared { planned: Planned { plan, feeds, .. }, resources, salvage } = prepared;
    let mut run = Run { transaction, plan, resources, salvage, vectors: job.vectors };
    let pixels = feeds.into_iter().map(|feed| Pixels::Unread(feed.source)).collect();
    let Some(prelude) = job.prelude else { return run.finish(pixels, monitor) };
    // What the prelude makes may differ from run to run, and writing it again costs little.
    run.salvage.clear();
    run.plan.resumed.clear();
    let (site, total) = (run.transaction.site(), run.plan.pixel_bytes());
    let afresh =
        |crew: &Crew| prelude.run(&site, crew).and_then(|()| remove_levels(&run.plan.outputs[0], &site));
    match supervise(run.resources.threads, total, &mut Share(monitor, 0..95), afresh) {
        Ok(()) => run.finish(pixels, &mut Share(monitor, 95..100)),
        Err(error) => Err(run.fail(error)),
    }
}

/// Removes whatever an earlier run has written of the output.
fn remove_levels(output: &Output, site: &Site) -> Result<()> {
    let mut written = output.pyramid.levels.iter().filter(|level| level.is_written);
    written.try_for_each(|level| site.target.join(&level.path).remove())
}

/// A job that is ready to begin.
pub(super) struct Prepared<'a> {
    pub planned: Planned<'a>,
    pub resources: Resources,
    pub salvage: Salvage,
}

/// The job's plan; `None` if it resumes a write that is finished. `blocks` are those of its sources under dask.
pub(super) fn plan_unless_finished<'a>(
    job: &Job<'a>,
    blocks: &[Option<Lengths>],
    monitor: &mut dyn Monitor,
) -> Result<Option<Planned<'a>>> {
    let node = job.destination()?;
    let planned = match status(job)? {
        Status::Finished => return Ok(None),
        Status::Due(planned) => planned,
        Status::Alike(mut planned) => {
            let (threads, total) = (Resources::new(&planned, job)?.threads, planned.plan.pixel_bytes());
            match supervise(threads, total, monitor, |crew| confirm(job, &planned, blocks, crew)) {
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
    if let Some((_, file)) = &job.options.packed {
        return Err(Error::new(ErrorKind::Exists, "it lacks some of what this write would make").about(file));
    }
    Ok(Some(planned))
}

/// Finds what of the job is done. It changes nothing.
pub(super) fn prepare<'a>(
    job: &Job<'a>,
    mut planned: Planned<'a>,
    blocks: &[Option<Lengths>],
    token: Token,
    monitor: &mut dyn Monitor,
) -> Result<Prepared<'a>> {
    let resources = Resources::new(&planned, job)?;
    let total = planned.plan.pixel_bytes();
    let salvage = supervise(resources.threads, total, monitor, |crew| {
        check_sources(&planned, resources.read_limit(), crew)?;
        survey(&mut planned, job, blocks, token, crew)
    })?;
    planned.notices.iter().try_for_each(|notice| monitor.notice(notice))?;
    Ok(Prepared { planned, resources, salvage })
}

/// Locks the destination and records the write, unless it is finished.
pub(super) fn begin<'a>(
    job: &Job<'a>,
    blocks: &[Option<Lengths>],
    token: Token,
    monitor: &mut dyn Monitor,
) -> Result<Option<(Prepared<'a>, Transaction)>> {
    let node = job.destination()?;
    settle(&node)?;
    if job.sources().is_empty() && Leftover::of(&node)? == Some(Leftover::Stale) {
        // Level 0 may stay, with frames of a killed append. What can't be repaired is about to be made again.
        let _ = supervise(1, 1, monitor, |crew| Ok(repair(&node, crew)))?;
    }
    // Planning first lets a refusal leave no trace. Only the plan made under the lock can be trusted.
    let Some(draft) = plan_unless_finished(job, blocks, monitor)? else {
        // The list of labels has a lock of its own.
        let list = node.parent().filter(|folder| folder.name() == LABELS).unwrap_or(node.join(LABELS));
        return [node, list].iter().try_for_each(Leftover::tidy).map(|()| None);
    };
    Resources::new(&draft, job)?;
    let mut transaction = Transaction::open(&node, token)?;
    let mut begin_locked = || {
        let planned = match status(job)? {
            Status::Due(planned) => Some(planned),
            Status::Alike(planned) if draft.is_confirmed => {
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
    pub fn finish(self, pixels: Vec<Pixels>, monitor: &mut dyn Monitor) -> Result<Summary> {
        let total = self.plan.pixel_bytes();
        let staged = supervise(self.resources.threads, total, monitor, |crew| self.stage(pixels, crew))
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
    fn stage(&self, pixels: Vec<Pixels>, crew: &Crew) -> Result<Summary> {
        let site = self.transaction.site();
        // These come first, so that a failure among them doesn't come after hours.
        let staging = self.transaction.staging();
        if let Some(tables) = &self.plan.tables {
            tables.stage(&staging, &site.workspace, crew)?;
        }
        let copy = |(subtree, version): &(Subtree, Version)| {
            let place = staging.join(&subtree.to);
            (!subtree.is_shallow).then(|| place.remove()).transpose()?;
            subtree.copy(&place, *version, &site.workspace, crew)
        };
        self.plan.copies.iter().try_for_each(copy)?;
        let memory = self.resources.memory(&site);
        let store = |(number, pixels)| match pixels {
            Pixels::Unread(source) => self.pull(number, &source, &memory, crew),
            Pixels::Stored(stored) => Ok(stored),
        };
        let stored: Result<Vec<Stored>> = pixels.into_iter().enumerate().map(store).collect();
        // After a failure too, since a resume has use for what is on its way.
        let sent = memory.outbox.wait();
        let stored = stored.and_then(|stored| sent.map(|()| stored))?;

        let mut outputs = self.plan.outputs.clone();
        if let Some(node) = Node::read_unless_emptied(&site.node)? {
            outputs[0].absorb(&self.plan.inherited, node.attributes);
        }
        let mut summary = Summary { path: site.node.path().into(), written: 1, ..Summary::default() };
        for (number, (output, Stored { contrasts, mut totals })) in outputs.iter().zip(stored).enumerate() {
            summary.files += totals.count();
            summary.stored_bytes += totals.bytes;
            self.plan.resumed.get(number).inspect(|files| totals.extend(0, files));
            self.transaction.stage(&output.documents(&contrasts, &totals.files))?;
        }
        if self.plan.intent.sync {
            self.transaction.sync(crew)?;
        }
        self.plan.premises.iter().try_for_each(|premise| premise.check())?;
        check_unchanged(&self.plan, crew)?;
        Ok(summary)
    }

    fn pull(&self, number: usize, source: &dyn Source, memory: &Memory, crew: &Crew) -> Result<Stored> {
        let (output, site) = (&self.plan.outputs[number], &self.transaction.site());
        let (pyramid, finished) = (&output.pyramid, self.salvage.get(number));
        if source.info().is_blank {
            let Layout { shape, dtype, .. } = &pyramid.levels[0].layout;
            let channels = output
                .display
                .as_ref()
                .map_or(0, |display| display.channel_axis.map_or(1, |axis| shape[axis]));
            return Ok(Stored {
                contrasts: vec![contrast(Vec::new(), *dtype); channels],
                ..Stored::default()
            });
        }
        let read_back =
            finished.map(|finished| ReadBack::new(&pyramid.levels[0], site, finished)).transpose()?;
        if !pyramid.levels[0].is_written {
            // Nothing is known of lower levels that an earlier run made from a stored level 0.
            remove_levels(output, site)?;
        }
        let sample = output.display.as_ref().map(|display| Sample::new(&pyramid.levels[0].layout, display));
        let files = Files::new(
            pyramid,
            Target { site, output: number, write_back: self.plan.intent.sync, finished },
            memory,
        );
        let tools =
            Tools { sink: &files, relay: None, sample: sample.as_ref(), memory, crew, vectors: self.vectors };
        pull(
            source,
            pyramid,
            self.resources.read_limit(),
            read_back.as_ref(),
            &Cascade::new(pyramid, tools),
            crew,
        )?;
        Ok(Stored {
            contrasts: sample.map(Sample::into_contrasts).unwrap_or_default(),
            totals: files.totals(),
        })
    }
}

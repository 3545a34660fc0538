//! Running a job: plan, lock, pull each output through the cascade, commit.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Job;
use super::cascade::{Cascade, Files, Memory, Sample, Tools};
use super::plan::{Input, Output, Plan, Planned};
use super::pull::pull;
use super::resources::Resources;
use crate::commit::{Token, Transaction, settle};
use crate::error::Result;
use crate::grid::Region;
use crate::ngff::Contrast;
use crate::runtime::{Crew, Monitor, supervise};
use crate::simd::Vectors;
use crate::source::Source;
use crate::zarr::Node;

/// What a job did.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// The absolute path of what was written.
    pub path: PathBuf,
    /// The bytes of the pixels that were read.
    pub pixel_bytes: u64,
    /// How many chunk or shard files were stored.
    pub files: u64,
    /// The bytes in those files.
    pub stored_bytes: u64,
}

/// What became of one output's pixels.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Stored {
    pub contrasts: Vec<Contrast>,
    pub files: u64,
    pub bytes: u64,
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
    pub vectors: Vectors,
}

pub(super) fn run(job: &Job, monitor: &mut dyn Monitor) -> Result<Summary> {
    let (run, planned) = Run::begin(job, Token::new(), monitor)?;
    run.finish(planned.feeds.into_iter().map(|feed| Pixels::Unread(feed.source)).collect(), monitor)
}

/// Plans the job, and changes nothing but for finishing a commit that was cut short.
pub(super) fn prepare<'a>(job: &Job<'a>) -> Result<(Planned<'a>, Resources)> {
    settle(&job.destination()?)?;
    let planned = job.plan()?;
    let resources = Resources::new(&planned, &job.options)?;
    Ok((planned, resources))
}

/// Passes on the result of a step; if it failed, the transaction is taken back.
pub(super) fn or_abandon<T>(result: Result<T>, transaction: Transaction) -> Result<(T, Transaction)> {
    match result {
        Ok(value) => Ok((value, transaction)),
        Err(error) => {
            // The first error is the one to report; what can't be removed is an unfinished write.
            let _ = transaction.abandon();
            Err(error)
        }
    }
}

impl Run {
    pub fn begin<'a>(job: &Job<'a>, token: Token, monitor: &mut dyn Monitor) -> Result<(Self, Planned<'a>)> {
        // Planning first lets a refusal leave no trace. Only the plan made under the lock can be trusted.
        prepare(job)?;
        let mut transaction = Transaction::open(&job.destination()?, token)?;
        let begun = job.plan().and_then(|planned| {
            let resources = Resources::new(&planned, &job.options)?;
            planned.notices.iter().try_for_each(|notice| monitor.notice(notice))?;
            transaction.begin(planned.plan.journal.clone())?;
            Ok((planned, resources))
        });
        let ((planned, resources), transaction) = or_abandon(begun, transaction)?;
        Ok((Self { transaction, plan: planned.plan.clone(), resources, vectors: job.vectors }, planned))
    }

    /// Stores the pixels that are still unread, one entry for each output, and commits.
    pub fn finish(self, pixels: Vec<Pixels>, monitor: &mut dyn Monitor) -> Result<Summary> {
        let firsts = self.plan.outputs.iter().map(|output| &output.pyramid.levels[0].layout);
        let total = firsts.map(|first| first.bytes_of(&Region::whole(&first.shape)) as u64).sum();
        let staged = supervise(self.resources.threads, total, monitor, |crew| self.stage(pixels, crew))
            .and_then(|summary| monitor.progress(total, total).map(|()| summary));
        let (summary, transaction) = or_abandon(staged, self.transaction)?;
        transaction.commit(&self.plan.intent)?;
        Ok(Summary { pixel_bytes: total, ..summary })
    }

    /// Does all that comes before the commit.
    fn stage(&self, pixels: Vec<Pixels>, crew: &Crew) -> Result<Summary> {
        let site = self.transaction.site();
        let memory = self.resources.memory(&site);
        let store = |(output, pixels)| match pixels {
            Pixels::Unread(source) => self.pull(output, &source, &memory, crew),
            Pixels::Stored(stored) => Ok(stored),
        };
        let stored: Vec<Stored> = self.plan.outputs.iter().zip(pixels).map(store).collect::<Result<_>>()?;

        let mut outputs = self.plan.outputs.clone();
        if let Some(node) = Node::read(&site.node)? {
            outputs[0].absorb(&self.plan.inherited, node.attributes);
        }
        let mut summary = Summary { path: site.node.path().into(), ..Summary::default() };
        for (output, stored) in outputs.iter().zip(stored) {
            summary.files += stored.files;
            summary.stored_bytes += stored.bytes;
            for (path, documents) in output.documents(&stored.contrasts) {
                self.transaction.stage(path, documents)?;
            }
        }
        if self.plan.intent.sync {
            self.transaction.sync(crew)?;
        }
        self.plan.premises.iter().try_for_each(|premise| premise.check())?;
        Ok(summary)
    }

    fn pull(&self, output: &Output, source: &dyn Source, memory: &Memory, crew: &Crew) -> Result<Stored> {
        let (pyramid, site) = (&output.pyramid, self.transaction.site());
        let sample = output
            .display
            .as_ref()
            .map(|display| Sample::new(&pyramid.levels[0].layout, display.channel_axis));
        let files = Files::new(pyramid, &site, self.plan.intent.sync, memory);
        let tools =
            Tools { sink: &files, relay: None, sample: sample.as_ref(), memory, crew, vectors: self.vectors };
        pull(source, pyramid, self.resources.read_limit(), &Cascade::new(pyramid, tools), crew)?;
        let (files, bytes) = files.totals();
        Ok(Stored { contrasts: sample.map(Sample::into_contrasts).unwrap_or_default(), files, bytes })
    }
}

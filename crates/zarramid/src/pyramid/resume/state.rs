//! Finds the files that an interrupted write of the same plan has finished.

use rayon::prelude::*;
use serde_json::{Value, json};

use super::compare::{Coverage, FinishedLevel};
use super::consistency::{ResumeState, invalidate_overlapping};
use super::fingerprint::{SourceFiles, SourceListings};
use super::result::NAME_THE_JOB;
use super::status::history;
use crate::base::{BlockLengths, Error, ErrorKind, Result, Workers};
use crate::ops::share_blocks;
use crate::pyramid::job::Job;
use crate::pyramid::plan::{Level, Planned, WritePlan};
use crate::storage::{PART_BYTES, RunId};
use crate::zarr::{
    FileNumbers, FileSet, Journal, LogRecord, RECORD, StagingDir, Tables, WriteIdentity, foreign_attributes,
    read_log,
};

/// Sets the write's identity in the planned journal, and returns the finished files. Changes no file.
pub(crate) fn find_resume_state(
    planned: &mut Planned,
    job: &Job,
    blocks: &[Option<BlockLengths>],
    listings: &SourceListings,
    run_id: RunId,
    workers: &Workers,
) -> Result<ResumeState> {
    let (node, options) = (&job.destination()?, &job.options);
    planned.plan.sources = planned
        .plan
        .new_outputs()
        .zip(&planned.feeds)
        .map(|(_, feed)| SourceFiles::of(feed.source.info()))
        .collect();
    let hashes = |plan: &WritePlan, except: &[String]| -> Result<Vec<_>> {
        let hash = |files: &SourceFiles| Ok(files.seen_through(listings).fingerprint(except, workers)?.hash);
        plan.sources.iter().map(|files| files.as_ref().map(hash).transpose()).collect()
    };
    let earlier = if options.write.resume.is_some() { Journal::of(node)? } else { None };
    let earlier = earlier.filter(|earlier| !earlier.work.files.is_empty());
    let damaged = earlier.as_ref().map(|earlier| earlier.work.damaged.clone()).unwrap_or_default();
    let mut work = WriteIdentity {
        id: run_id,
        job: options.job_name().map(String::from),
        plan: job.preprocess_settings.clone().unwrap_or_else(|| comparable_plan(planned, job)),
        sources: hashes(&planned.plan, &damaged)?,
        files: planned
            .plan
            .new_outputs()
            .map(|output| output.pyramid.levels[0].layout.file_grid().cells().volume())
            .collect(),
        damaged,
        has_safe_defaults: !job.continues_0_1()?,
    };
    let mut resume_state = ResumeState::new();
    if let Some(earlier) = earlier {
        match reuse_interrupted(planned, job, blocks, (&earlier, &work), workers)? {
            Ok(finished) => {
                (resume_state, work.id) = (finished, earlier.work.id);
                work.sources
                    .iter_mut()
                    .zip(earlier.work.sources)
                    .for_each(|(now, before)| *now = now.or(before));
            }
            Err(_) if job.replaces_own_source && earlier.work.job == work.job => {}
            // An overwrite resumes whenever it has a name, so that doesn't claim the unnamed one as its own.
            Err(_) if earlier.staged && earlier.work.job.is_none() => planned
                .notices
                .push(format!("{node}: the interrupted overwrite here was another job, and is discarded")),
            Err(difference) => {
                let problem = format!(
                    "the interrupted write here {difference}. Resume it with its original source and \
                     options, or start afresh with overwrite and without resume"
                );
                return Err(Error::new(ErrorKind::Invalid, problem).at(node));
            }
        }
    }
    if work.id == run_id && !work.damaged.is_empty() {
        (work.sources, work.damaged) = (hashes(&planned.plan, &[])?, Vec::new());
    }
    planned.plan.journal.work = work;
    Ok(resume_state)
}

/// Returns the finished files of the `earlier` write, or a phrase that says how it differs from `work`.
fn reuse_interrupted(
    planned: &mut Planned,
    job: &Job,
    blocks: &[Option<BlockLengths>],
    (earlier, work): (&Journal, &WriteIdentity),
    workers: &Workers,
) -> Result<Result<ResumeState, String>> {
    let (plan, options) = (&mut planned.plan, &job.options);
    if let Some(difference) = describe_difference(earlier, work, plan.journal.staged) {
        return Ok(Err(difference));
    }
    let staging_dir = StagingDir::new(&job.destination()?, work.id, earlier.staged);
    let (mut resume_state, mut stored) = intact_files(plan, &staging_dir, options.limits.budget(), workers)?;
    // A name vouches for the pixels only if the earlier write had it too, or replaced nothing.
    let is_vouched_for = work.job.is_some() && (earlier.work.job.is_some() || !earlier.staged);
    for (number, (output, feed)) in plan.new_outputs().zip(&planned.feeds).enumerate() {
        let (info, first) = (feed.source.info(), &output.pyramid.levels[0]);
        let has_changed =
            matches!((earlier.work.sources[number], work.sources[number]), (Some(a), Some(b)) if a != b);
        let coverage = match (info.is_computed, has_changed) {
            (true, true) => {
                return Ok(Err("read another source, or files whose size or time has changed since".into()));
            }
            // Preprocessing compares its own stored blocks.
            (true, false) if is_vouched_for || job.preprocess.is_some() => continue,
            (true, false) => Coverage::TwoBlocks,
            (false, true) => Coverage::Whole,
            (false, false) => Coverage::Sample,
        };
        let array = first.layout.stored_at(staging_dir.target.join(&first.path))?;
        let finished =
            FinishedLevel { array, files: resume_state[number].numbers(), stored: stored[number].clone() };
        if let Some(place) =
            finished.difference(&*feed.source, feed.blocks(blocks.get(number)).as_ref(), coverage, workers)?
        {
            return Ok(Err(match info.is_computed {
                true => format!("has other pixels at {place} than this computation gives. {NAME_THE_JOB}"),
                false => format!(
                    "read another source, or one that has changed since: {} has other pixels at {place}",
                    info.origin
                ),
            }));
        }
    }
    // A named job may give other pixels each time, so outputs that share its blocks must get them from one run.
    let sources = Vec::from_iter(planned.feeds.iter().map(|feed| feed.source.clone()));
    let may_vary = is_vouched_for && share_blocks(&sources);
    let shared = Vec::from_iter((0..resume_state.len()).filter(|&number| {
        sources[number].info().is_computed && (may_vary || blocks.get(number).is_some_and(Option::is_some))
    }));
    if shared.len() > 1 && invalidate_overlapping(plan, &shared, &mut resume_state) {
        stored
            .iter_mut()
            .zip(&resume_state)
            .for_each(|(stored, finished)| *stored = &*stored & &finished.numbers());
        plan.still_finished = Some(resume_state.clone());
    }
    plan.resumed = stored;
    Ok(Ok(resume_state))
}

/// Returns the plan as the journal stores it, without what may differ between runs: other tools'
/// attributes and the list of applied jobs.
fn comparable_plan(planned: &Planned, job: &Job) -> Value {
    let others = foreign_attributes(&planned.plan.inherited);
    let outputs = planned.plan.new_outputs().zip(&planned.feeds).map(|(output, feed)| {
        let mut output = output.clone();
        let attributes = std::mem::take(output.attributes_mut()).into_iter();
        let attributes =
            Value::from_iter(attributes.filter(|(key, _)| key != RECORD && !others.contains_key(key)));
        json!({
            "path": output.path, "source_axes": feed.origins, "pyramid": output.pyramid,
            "display": output.display, "attributes": attributes,
        })
    });
    let mut outputs = Value::from_iter(outputs);
    if let Some(first) = outputs.get_mut(0) {
        first["history"] = history(job, &planned.plan.inherited).into();
        first["tables"] = json!(planned.plan.tables.as_ref().map(Tables::texts));
    }
    outputs
}

/// Returns a phrase that says how the `earlier` write differs from this one, if it does.
fn describe_difference(earlier: &Journal, now: &WriteIdentity, is_staged: bool) -> Option<String> {
    let before = &earlier.work;
    // Release 0.1.0 copied less of a source's metadata. That affects no chunk, so ignore it.
    let of_pixels = |plan: &Value| {
        let mut plan = plan.clone();
        for output in plan.as_array_mut().into_iter().flatten().filter(|_| !before.has_safe_defaults) {
            (output["display"], output["attributes"]) = (Value::Null, Value::Null);
        }
        plan
    };
    let plans = [&before.plan, &now.plan].map(of_pixels);
    match (&before.job, &now.job) {
        (Some(other), Some(name)) if other != name => Some(format!("is the job {other:?}, not {name:?}")),
        _ if earlier.staged != is_staged => Some("was for another destination".into()),
        _ if plans[0] != plans[1] => {
            Some(format!("has another plan: {}", first_difference("plan", &plans[0], &plans[1])))
        }
        _ => None,
    }
}

fn first_difference(name: &str, before: &Value, now: &Value) -> String {
    let inner = match (before, now) {
        (Value::Object(old), Value::Object(new)) => {
            let mut keys = old.keys().chain(new.keys());
            keys.find(|&key| before[key] != now[key]).map(|key| (key.as_str(), &before[key], &now[key]))
        }
        (Value::Array(before), Value::Array(now))
            if before.len() != now.len() && before.iter().any(Value::is_object) =>
        {
            return format!("its {name} has {} entries, not {}", before.len(), now.len());
        }
        (Value::Array(before), Value::Array(now)) => {
            before.iter().zip(now).find(|(a, b)| a != b && a.is_object()).map(|(a, b)| (name, a, b))
        }
        _ => None,
    };
    match inner {
        Some((name, before, now)) => first_difference(name, before, now),
        None => format!("its {name} is {:.80}, not {:.80}", before.to_string(), now.to_string()),
    }
}

/// Returns the logged files that are intact, and the subset that is stored (not omitted as all fill).
fn intact_files(
    plan: &WritePlan,
    staging_dir: &StagingDir,
    budget: usize,
    workers: &Workers,
) -> Result<(ResumeState, Vec<FileNumbers>)> {
    let firsts = Vec::from_iter(plan.new_outputs().map(|output| &output.pyramid.levels[0]));
    let is_intact = |buffer: &mut Vec<u8>, record: &LogRecord| {
        workers.check()?;
        let Some(level) = firsts.get(record.output) else { return Ok(false) };
        let files = level.layout.file_grid().cells();
        let location = staging_dir.target.join(&level.path).join(&level.layout.key(&files.nth(record.file)));
        Ok(record.file < files.volume() && record.matches(&location, buffer, || workers.check())?)
    };
    let (mut resume_state, mut stored) =
        (vec![FileSet::default(); firsts.len()], vec![FileNumbers::new(); firsts.len()]);
    let piece =
        |level: &&Level| if level.layout.shards.is_some() { PART_BYTES } else { level.layout.chunk_bytes() };
    let at_once = (budget / 4 / firsts.iter().map(piece).fold(1, usize::max).min(PART_BYTES)).max(1);
    read_log(&staging_dir.node, |records| {
        let verdicts: Vec<bool> = match staging_dir.node.is_remote() {
            true => {
                let batches = records
                    .chunks(at_once)
                    .map(|batch| staging_dir.node.each(batch, |it| is_intact(&mut Vec::new(), it)));
                batches.collect::<Result<Vec<_>>>()?.concat()
            }
            false => records.par_iter().map_init(Vec::new, is_intact).collect::<Result<_>>()?,
        };
        let intact = records.iter().zip(verdicts).filter(|(_, is_intact)| *is_intact);
        for (record, _) in intact {
            resume_state[record.output].insert(record.file);
            stored[record.output].extend(record.is_stored().then(|| record.file..record.file + 1));
        }
        Ok(())
    })?;
    Ok((resume_state, stored))
}

//! What an interrupted write of the same plan has stored.

use rayon::prelude::*;
use serde_json::{Value, json};

use super::attempts::{ResumeState, align};
use super::compare::{Coverage, FinishedLevel};
use super::fingerprint::SourceFiles;
use super::finished::history;
use super::result::NAME_IT;
use crate::base::{BlockLengths, Error, ErrorKind, Result, Workers, default_budget};
use crate::pyramid::job::Job;
use crate::pyramid::plan::{Level, Planned, WritePlan};
use crate::storage::{PART_BYTES, RunId};
use crate::zarr::{
    FileNumbers, FileSet, Journal, LogRecord, RECORD, StagingDir, Tables, WriteIdentity, foreign_attributes,
    read_log,
};

/// Fills in the journal's account of the work, and finds what of it is done. It changes no file.
pub(crate) fn survey(
    planned: &mut Planned,
    job: &Job,
    blocks: &[Option<BlockLengths>],
    token: RunId,
    workers: &Workers,
) -> Result<ResumeState> {
    let (node, options) = (&job.destination()?, &job.options);
    planned.plan.sources =
        planned.plan.fed().zip(&planned.feeds).map(|(_, feed)| SourceFiles::of(feed.source.info())).collect();
    let hashes = |plan: &WritePlan, except: &[String]| -> Result<Vec<_>> {
        let hash = |files: &SourceFiles| Ok(files.fingerprint(except, workers)?.hash);
        plan.sources.iter().map(|files| files.as_ref().map(hash).transpose()).collect()
    };
    let earlier = if options.write.resume.is_some() { Journal::of(node)? } else { None };
    let earlier = earlier.filter(|earlier| !earlier.work.files.is_empty());
    let damaged = earlier.as_ref().map(|earlier| earlier.work.damaged.clone()).unwrap_or_default();
    let mut work = WriteIdentity {
        id: token,
        job: options.job_name().map(String::from),
        plan: job.recipe.clone().unwrap_or_else(|| essence(planned, job)),
        sources: hashes(&planned.plan, &damaged)?,
        files: planned
            .plan
            .fed()
            .map(|output| output.pyramid.levels[0].layout.file_grid().cells().volume())
            .collect(),
        damaged,
        has_safe_defaults: !job.continues_0_1()?,
    };
    let mut resume_state = ResumeState::new();
    if let Some(earlier) = earlier {
        match take_up(planned, job, blocks, (&earlier, &work), workers)? {
            Ok(finished) => {
                (resume_state, work.id) = (finished, earlier.work.id);
                work.sources
                    .iter_mut()
                    .zip(earlier.work.sources)
                    .for_each(|(now, before)| *now = now.or(before));
            }
            Err(_) if job.is_revision && earlier.work.job == work.job => {}
            // Named jobs always ask to resume, so that is no word that an unnamed overwrite was the same job.
            Err(_) if earlier.staged && earlier.work.job.is_none() => planned
                .notices
                .push(format!("{node}: an interrupted overwrite of it was another job, and is discarded")),
            Err(difference) => {
                let problem = format!(
                    "the write that was interrupted there {difference}. Resume it as it was, or start afresh with overwrite and without resume"
                );
                return Err(Error::new(ErrorKind::Invalid, problem).at(node));
            }
        }
    }
    if work.id == token && !work.damaged.is_empty() {
        (work.sources, work.damaged) = (hashes(&planned.plan, &[])?, Vec::new());
    }
    planned.plan.journal.work = work;
    Ok(resume_state)
}

/// The finished files of the `earlier` write; or else how that differs from the `work` of this one, in words.
fn take_up(
    planned: &mut Planned,
    job: &Job,
    blocks: &[Option<BlockLengths>],
    (earlier, work): (&Journal, &WriteIdentity),
    workers: &Workers,
) -> Result<Result<ResumeState, String>> {
    let (plan, options) = (&mut planned.plan, &job.options);
    if let Some(difference) = difference(earlier, work, plan.journal.staged) {
        return Ok(Err(difference));
    }
    let staging_dir = StagingDir::new(&job.destination()?, work.id, earlier.staged);
    let (mut resume_state, mut stored) =
        intact_files(plan, &staging_dir, options.limits.memory.unwrap_or_else(default_budget), workers)?;
    // The name is the user's word only for the job that had it, or for one that replaces nothing.
    let is_vouched_for = work.job.is_some() && (earlier.work.job.is_some() || !earlier.staged);
    for (number, (output, feed)) in plan.fed().zip(&planned.feeds).enumerate() {
        let (info, first) = (feed.source.info(), &output.pyramid.levels[0]);
        let has_changed =
            matches!((earlier.work.sources[number], work.sources[number]), (Some(a), Some(b)) if a != b);
        let extent = match (info.is_computed, has_changed) {
            (true, true) => {
                return Ok(Err("read another source, or files whose size or time has changed since".into()));
            }
            // A prelude compares the blocks that it has kept.
            (true, false) if is_vouched_for || job.preprocess.is_some() => continue,
            (true, false) => Coverage::TwoBlocks,
            (false, true) => Coverage::Whole,
            (false, false) => Coverage::Sample,
        };
        let array = first.layout.stored_at(staging_dir.target.join(&first.path))?;
        let finished =
            FinishedLevel { array, files: resume_state[number].numbers(), stored: stored[number].clone() };
        if let Some(place) =
            finished.difference(&*feed.source, feed.blocks(blocks.get(number)).as_ref(), extent, workers)?
        {
            return Ok(Err(match info.is_computed {
                true => format!("has other pixels at {place} than this computation gives. {NAME_IT}"),
                false => format!(
                    "read another source, or one that has changed since: {} has other pixels at {place}",
                    info.origin
                ),
            }));
        }
    }
    let shared = Vec::from_iter((0..resume_state.len()).filter(|&number| {
        planned.feeds[number].source.info().is_computed && blocks.get(number).is_some_and(Option::is_some)
    }));
    if shared.len() > 1 && align(plan, &shared, &mut resume_state) {
        stored
            .iter_mut()
            .zip(&resume_state)
            .for_each(|(stored, finished)| *stored = &*stored & &finished.numbers());
        plan.still_finished = Some(resume_state.clone());
    }
    plan.resumed = stored;
    Ok(Ok(resume_state))
}

/// The plan without what may differ between runs: others' attributes, and the record of jobs.
fn essence(planned: &Planned, job: &Job) -> Value {
    let others = foreign_attributes(&planned.plan.inherited);
    let outputs = planned.plan.fed().zip(&planned.feeds).map(|(output, feed)| {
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

/// How `earlier` differs from the work that is to continue it, in words.
fn difference(earlier: &Journal, now: &WriteIdentity, is_staged: bool) -> Option<String> {
    let before = &earlier.work;
    // Release 0.1.0 took less of a source's metadata along, which changes no chunk.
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

/// Those of the logged files that are as they were written, and those among them that aren't left out as fill.
fn intact_files(
    plan: &WritePlan,
    staging_dir: &StagingDir,
    budget: usize,
    workers: &Workers,
) -> Result<(ResumeState, Vec<FileNumbers>)> {
    let firsts = Vec::from_iter(plan.fed().map(|output| &output.pyramid.levels[0]));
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
        let verdicts: Vec<bool> = match staging_dir.node.capabilities().concurrency > 1 {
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

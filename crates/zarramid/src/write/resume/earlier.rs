//! What an interrupted write of the same plan has stored.

use rayon::prelude::*;
use serde_json::{Value, json};

use super::fingerprint::fingerprint;
use super::finished::history;
use crate::commit::{FileSet, Journal, Record, Site, Token, Work, read_log};
use crate::error::{Error, ErrorKind, Result};
use crate::ngff::{RECORD, foreign_attributes};
use crate::runtime::{Crew, default_budget};
use crate::store::PART_BYTES;
use crate::table::Tables;
use crate::write::Job;
use crate::write::plan::{Level, Plan, Planned};

/// For each output with a new level 0, the files of that level that are finished. Empty unless a write is continued.
pub(in crate::write) type Salvage = Vec<FileSet>;

/// Fills in the journal's account of the work, and finds what of it is done. It changes no file.
pub(in crate::write) fn survey(
    planned: &mut Planned,
    job: &Job,
    token: Token,
    crew: &Crew,
) -> Result<Salvage> {
    let (plan, node, options) = (&planned.plan, &job.destination()?, &job.options);
    let sources = plan.fed().zip(&planned.feeds).map(|(_, feed)| fingerprint(feed.source.info(), crew));
    let mut work = Work {
        id: token,
        job: options.job_name().map(String::from),
        plan: job.recipe.clone().unwrap_or_else(|| essence(planned, job)),
        sources: sources.collect::<Result<_>>()?,
        files: plan
            .fed()
            .map(|output| output.pyramid.levels[0].layout.file_grid().cells().volume())
            .collect(),
    };
    let mut salvage = Salvage::new();
    let earlier = if options.resume.is_some() { Journal::of(node)? } else { None };
    let mut earlier = earlier.filter(|earlier| !earlier.work.files.is_empty());
    // Named jobs always ask to resume, so that is no word that this unnamed one was the same job.
    let is_unproven = |earlier: &mut Journal| {
        let is_fixed = planned.feeds.iter().all(|feed| feed.source.info().is_fixed_by_files());
        earlier.staged && earlier.work.job.is_none() && !(is_fixed && earlier.work.sources == work.sources)
    };
    if earlier.take_if(is_unproven).is_some() {
        let notice =
            "an interrupted overwrite without a job name is discarded, as it may have been another job";
        planned.notices.push(format!("{node}: {notice}"));
    }
    earlier.take_if(|earlier| {
        job.is_revision && earlier.work.job == work.job && difference(earlier, &work, true).is_some()
    });
    if let Some(earlier) = earlier {
        if let Some(difference) = difference(&earlier, &work, plan.journal.staged) {
            let problem = format!(
                "the write that was interrupted there {difference}. Resume it as it was, or start afresh with overwrite and without resume"
            );
            return Err(Error::new(ErrorKind::Invalid, problem).about(node));
        }
        work.id = earlier.work.id;
        work.sources.iter_mut().zip(earlier.work.sources).for_each(|(now, before)| *now = now.or(before));
        let budget = options.memory.unwrap_or_else(default_budget);
        salvage = intact_files(plan, &Site::new(node, token, earlier.staged), budget, crew)?;
    }
    planned.plan.journal.work = work;
    Ok(salvage)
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
fn difference(earlier: &Journal, now: &Work, is_staged: bool) -> Option<String> {
    let before = &earlier.work;
    let has_changed = |pair| matches!(pair, (&Some(before), &Some(now)) if before != now);
    match (&before.job, &now.job) {
        (Some(other), Some(name)) if other != name => Some(format!("is the job {other:?}, not {name:?}")),
        _ if earlier.staged != is_staged => Some("was for another destination".into()),
        _ if before.plan != now.plan => {
            Some(format!("has another plan: {}", first_difference("plan", &before.plan, &now.plan)))
        }
        _ if before.sources.iter().zip(&now.sources).any(has_changed) => {
            Some("read another source, or files whose size or time has changed since".into())
        }
        _ => None,
    }
}

fn first_difference(name: &str, before: &Value, now: &Value) -> String {
    let inner = match (before, now) {
        (Value::Object(before), Value::Object(_)) => before
            .iter()
            .find(|(key, value)| **value != now[key])
            .map(|(key, value)| (key.as_str(), value, &now[key])),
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

/// Those of the logged files that are as they were written.
fn intact_files(plan: &Plan, site: &Site, budget: usize, crew: &Crew) -> Result<Salvage> {
    let firsts = Vec::from_iter(plan.fed().map(|output| &output.pyramid.levels[0]));
    let is_intact = |buffer: &mut Vec<u8>, record: &Record| {
        crew.check()?;
        let Some(level) = firsts.get(record.output) else { return Ok(false) };
        let files = level.layout.file_grid().cells();
        let location = site.target.join(&level.path).join(&level.layout.key(&files.nth(record.file)));
        Ok(record.file < files.volume() && record.matches(&location, buffer, || crew.check())?)
    };
    let mut salvage = vec![FileSet::default(); firsts.len()];
    let piece =
        |level: &&Level| if level.layout.shards.is_some() { PART_BYTES } else { level.layout.chunk_bytes() };
    let at_once = (budget / 4 / firsts.iter().map(piece).fold(1, usize::max).min(PART_BYTES)).max(1);
    read_log(&site.node, |records| {
        let verdicts: Vec<bool> = match site.node.is_remote() {
            true => {
                let batches = records
                    .chunks(at_once)
                    .map(|batch| site.node.each(batch, |it| is_intact(&mut Vec::new(), it)));
                batches.collect::<Result<Vec<_>>>()?.concat()
            }
            false => records.par_iter().map_init(Vec::new, is_intact).collect::<Result<_>>()?,
        };
        let intact = records.iter().zip(verdicts).filter(|(_, is_intact)| *is_intact);
        intact.for_each(|(record, _)| salvage[record.output].insert(record.file));
        Ok(())
    })?;
    Ok(salvage)
}

//! Telling that a job has been done, so that a rerun does nothing.

use serde_json::Value;

use crate::commit::{Journal, Leftover, Occupant, busy, overwrite_waiting};
use crate::error::{Error, ErrorKind, Result, refuse};
use crate::ngff::RECORD;
use crate::ngff::record::{ABSENT, CORRECTED, JOBS, MEASUREMENT};
use crate::store::Location;
use crate::table::FIELD_TABLE;
use crate::write::Children;
use crate::write::plan::{Level, Output, Planned};
use crate::write::{Job, Resume};
use crate::zarr::{Attributes, Node};

fn applied(attributes: &Attributes) -> Vec<Value> {
    attributes.get(RECORD).and_then(|record| record[JOBS].as_array()).cloned().unwrap_or_default()
}

/// The record in `attributes`, but for its jobs: what is known of the pixels, wherever they are stored.
pub(crate) fn history_in(attributes: &Attributes) -> Attributes {
    let mut record = attributes.get(RECORD).and_then(Value::as_object).cloned().unwrap_or_default();
    record.shift_remove(JOBS);
    record
}

/// What is known of the pixels that `job` writes over a node with the attributes `inherited`.
pub(super) fn history(job: &Job, inherited: &Attributes) -> Attributes {
    let Some(source) = job.sources().first().map(|source| source.info()) else { return Attributes::new() };
    // A named overwrite from no file is taken for a further step on the same pixels.
    let is_step = job.options.overwrite && job.options.job_name().is_some() && source.files.is_empty();
    let mut history = job
        .history
        .clone()
        .unwrap_or_else(|| history_in(if is_step { inherited } else { &source.description.attrs }));
    // That entry belongs to the table of fields, and stays if that does.
    let is_kept = job.options.children != Some(Children::Drop)
        && job.dependents.tables.iter().all(|(name, _)| name != FIELD_TABLE);
    if let Some(absent) =
        history_in(inherited).shift_remove(ABSENT).filter(|_| job.options.overwrite && is_kept)
    {
        history.entry(ABSENT).or_insert(absent);
    }
    history
}

/// The job's plan; `None` if it resumes a write that is finished.
pub(in crate::write) fn plan_unless_finished<'a>(job: &Job<'a>) -> Result<Option<Planned<'a>>> {
    let (node, options) = (job.destination()?, &job.options);
    if options.overwrite && options.resume == Some(Resume::Unnamed) || options.job_name() == Some("") {
        refuse!(
            "{node}: to resume an overwrite, give the job a name, as in resume=\"flatfield\" (--resume=flatfield). \
             The commit records it, so that a rerun doesn't apply the job twice"
        );
    }
    // This comes before planning, since the source may be the image that the job has changed.
    if let Some(name) = options.job_name()
        && let Occupant::Image(stored) | Occupant::Array(stored) = Occupant::of(&node)?
        && !(job.sources().is_empty() || job.is_revision)
        && applied(&stored.attributes).contains(&name.into())
    {
        return Ok(None);
    }

    let mut planned = job.plan()?;
    let plan = &mut planned.plan;
    let (has_new_pixels, mut record) = (plan.fed().next().is_some(), history(job, &plan.inherited));
    if plan.journal.staged && !options.overwrite {
        if Journal::of(&node)?.is_some_and(|earlier| !earlier.work.files.is_empty()) {
            return Err(interrupted_overwrite(&node));
        }
        let stored = history_in(&plan.inherited);
        let has_history = record.iter().all(|(key, value)| stored.get(key) == Some(value));
        if has_new_pixels && has_history && plan.outputs.iter().all(|output| is_stored(output, &node)) {
            return Ok(None);
        }
        if has_new_pixels {
            let other =
                stored.get(MEASUREMENT).filter(|&own| record.get(MEASUREMENT).is_some_and(|new| new != own));
            let how = match other {
                Some(own) => format!("is from the measurement {own}"),
                None if has_history => {
                    "is not what this write would make: its levels or metadata differ".into()
                }
                None => "is not what this write would make: its pixels have had other steps".into(),
            };
            let problem = format!(
                "what is there is finished, but {how}. Choose another path, or replace it with overwrite"
            );
            return Err(Error::new(ErrorKind::Exists, problem).about(&node));
        }
    }
    if has_new_pixels {
        // After a write without a name, nothing is known of the jobs that the pixels have been through.
        if let Some(name) = options.job_name().filter(|_| options.overwrite) {
            let own = (!job.is_revision).then(|| name.into());
            let jobs = Vec::from_iter(applied(&plan.inherited).into_iter().chain(own));
            record.extend((!jobs.is_empty()).then(|| (JOBS.into(), jobs.into())));
        }
        let is_from_files = job.sources().first().is_some_and(|source| source.info().is_fixed_by_files());
        if history_in(&plan.inherited).contains_key(CORRECTED)
            && !record.contains_key(CORRECTED)
            && !is_from_files
        {
            planned.notices.push(format!(
                "{node}: its illumination was corrected, but the new pixels are taken for raw ones. If they are \
                 made from the old, name the overwrite, as in resume=\"denoise\", so that they aren't corrected again"
            ));
        }
        if let Some(display) = &mut plan.outputs[0].display {
            display.skips_fill = record.contains_key(MEASUREMENT);
        }
        let attributes = plan.outputs[0].attributes_mut();
        attributes.shift_remove(RECORD);
        attributes.extend((!record.is_empty()).then(|| (RECORD.into(), record.into())));
    }
    Ok(Some(planned))
}

fn interrupted_overwrite(node: &Location) -> Error {
    if Leftover::of(node).is_ok_and(|leftover| leftover == Some(Leftover::Busy)) {
        return busy(node);
    }
    overwrite_waiting(node)
}

/// Whether the node holds arrays and metadata just as `output` would make them.
fn is_stored(output: &Output, node: &Location) -> bool {
    let same_level = |level: &Level| {
        let location = node.join(&level.path);
        let planned = level.layout.stored_at(location.clone());
        match (Node::read(&location), planned) {
            (Ok(Some(stored)), Ok(planned)) => stored.metadata == planned.node.metadata,
            _ => false,
        }
    };
    let stored = Node::read(&node.join(&output.path)).ok().flatten();
    output.pyramid.levels.iter().filter(|level| level.is_written).all(same_level)
        && stored.is_some_and(|stored| output.is_described_by(&stored.attributes))
}

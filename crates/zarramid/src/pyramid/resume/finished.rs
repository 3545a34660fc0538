//! Telling that a job has been done, so that a rerun does nothing.

use serde_json::Value;

use crate::base::{Error, ErrorKind, Result, refuse};
use crate::pyramid::job::Job;
use crate::pyramid::options::{Children, Options, Resume};
use crate::pyramid::plan::{Level, Output, Planned, WritePlan};
use crate::storage::{Location, busy_error, overwrite_waiting};
use crate::zarr::{
    ABSENT, ArrayLayout, Attributes, CORRECTED, ExistingNode, FIELD_TABLE, JOBS, Journal, MEASUREMENT, Node,
    RECORD, SEGMENTATION, WriteState, is_emptied,
};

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
    let is_step = job.options.write.overwrite && job.options.job_name().is_some() && source.files.is_empty();
    let given = job.options.metadata.attrs.as_ref().filter(|attrs| attrs.contains_key(RECORD));
    let mut history = job.history.clone().unwrap_or_else(|| {
        let mut history =
            history_in(given.unwrap_or(if is_step { inherited } else { &source.description.attrs }));
        history.retain(|key, _| key != SEGMENTATION || !(source.is_computed || is_step));
        history
    });
    // That entry belongs to the table of fields, and stays if that does.
    let is_kept = job.options.write.children != Some(Children::Drop)
        && job.dependents.tables.iter().all(|(name, _)| name != FIELD_TABLE);
    if let Some(absent) =
        history_in(inherited).shift_remove(ABSENT).filter(|_| job.options.write.overwrite && is_kept)
    {
        history.entry(ABSENT).or_insert(absent);
    }
    history
}

/// What is left of a job.
pub(crate) enum ResumeStatus<'a> {
    Due(Planned<'a>),
    /// What is there has the metadata of this plan. Whether it has its pixels is yet to be [confirmed](super::confirm).
    Alike(Planned<'a>),
    Finished,
}

/// Plans the job, and tells from the metadata alone whether it resumes a write that is finished.
pub(crate) fn status<'a>(job: &Job<'a>) -> Result<ResumeStatus<'a>> {
    let (node, options) = (job.destination()?, &job.options);
    if options.write.overwrite && options.write.resume == Some(Resume::Unnamed)
        || options.job_name() == Some("")
    {
        refuse!(
            node,
            "to resume an overwrite, give the job a name, as in resume=\"flatfield\" (--resume=flatfield). \
             The commit records it, so that a rerun doesn't apply the job twice"
        );
    }
    // This comes before planning, since the source may be the image that the job has changed.
    if let Some(name) = options.job_name()
        && let ExistingNode::Image(stored) | ExistingNode::Array(stored) = ExistingNode::of(&node)?
        && !(job.sources().is_empty() || job.is_revision)
        && applied(&stored.attributes).contains(&name.into())
    {
        return Ok(ResumeStatus::Finished);
    }
    let mut planned = job.plan_write()?;
    let plan = &mut planned.plan;
    let is_over_result = plan.journal.staged && !options.write.overwrite;
    if plan.fed().next().is_none() {
        return unless_overwritten(&node).map(|()| ResumeStatus::Due(planned));
    }
    let (mut record, stored) = (history(job, &plan.inherited), history_in(&plan.inherited));
    let was_changed_since =
        !applied(&plan.inherited).is_empty() || stored.get(CORRECTED) != record.get(CORRECTED);
    if is_over_result {
        if WriteState::of(&node)? == Some(WriteState::Busy) && Journal::of(&node)?.is_some() {
            return Err(busy_error(&node));
        }
        if let Some(how) = difference(plan, &record, was_changed_since, options, &node)? {
            let problem = format!(
                "what is there is finished, but {how}. Choose another path, or replace it with overwrite"
            );
            return unless_overwritten(&node).and(Err(Error::new(ErrorKind::Exists, problem).at(&node)));
        }
        // Its pixels are rightly no longer the source's.
        if was_changed_since && !is_emptied(&node) {
            return Ok(ResumeStatus::Finished);
        }
    }
    // After a write without a name, nothing is known of the jobs that the pixels have been through.
    if let Some(name) = options.job_name().filter(|_| options.write.overwrite) {
        let own = (!job.is_revision).then(|| name.into());
        let jobs = Vec::from_iter(applied(&plan.inherited).into_iter().chain(own));
        record.extend((!jobs.is_empty()).then(|| (JOBS.into(), jobs.into())));
    }
    let is_from_array = job.sources().first().is_some_and(|source| source.info().files.is_empty());
    let is_stated = options.metadata.attrs.as_ref().is_some_and(|attrs| attrs.contains_key(RECORD));
    if stored.contains_key(CORRECTED) && !record.contains_key(CORRECTED) && is_from_array && !is_stated {
        refuse!(
            node,
            "its illumination is corrected, and an array doesn't say whether its own is. If it is made from \
             the image, name the overwrite, as in resume=\"denoise\"; if it is raw, set attrs={{\"zarramid\": {{}}}}"
        );
    }
    if let Some(display) = &mut plan.outputs[0].display {
        display.skips_fill = record.contains_key(MEASUREMENT);
    }
    let attributes = plan.outputs[0].attributes_mut();
    attributes.shift_remove(RECORD);
    attributes.extend((!record.is_empty()).then(|| (RECORD.into(), record.into())));
    Ok(if is_over_result { ResumeStatus::Alike(planned) } else { ResumeStatus::Due(planned) })
}

/// How the metadata at `node` differs from what `plan` would write with this `record_corrections`, in words.
fn difference(
    plan: &WritePlan,
    record: &Attributes,
    was_changed_since: bool,
    options: &Options,
    node: &Location,
) -> Result<Option<String>> {
    let stored = history_in(&plan.inherited);
    let is_kept = |key: &str| match (key, record.get(key), stored.get(key)) {
        _ if is_emptied(node) => true,
        (CORRECTED, Some(Value::Array(own)), Some(Value::Array(all))) => {
            own.iter().all(|it| all.contains(it))
        }
        (SEGMENTATION, _, None) => true,
        (ABSENT, None, Some(_)) => !record.contains_key(MEASUREMENT),
        (_, own, stored) => own.is_none() || own == stored,
    };
    let other = record.keys().map(String::as_str).chain([ABSENT]).find(|key| !is_kept(key));
    let table = plan.tables.as_ref().filter(|_| was_changed_since).map(|tables| tables.differing_in(node));
    Ok(Some(match (other.map(|key| (key, stored.get(key))), table.transpose()?.flatten()) {
        (Some((MEASUREMENT, Some(own))), _) => format!("is from the measurement {own}"),
        (Some((SEGMENTATION, Some(own))), _) => format!("was segmented with other settings: {own}"),
        (Some((ABSENT, _)), _) => "has other planes than the source has by now".into(),
        (Some(_), _) => "is not what this write would make: its pixels have had other steps".into(),
        (None, Some(table)) => format!("has other fields in its {table} than the source has by now"),
        _ if plan.outputs.iter().all(|output| is_stored(output, !was_changed_since, options, node)) => {
            return Ok(None);
        }
        _ => "is not what this write would make: its levels or metadata differ".into(),
    }))
}

/// Refuses to go on if that would discard the work of an interrupted overwrite.
pub(crate) fn unless_overwritten(node: &Location) -> Result<()> {
    match Journal::of(node)? {
        Some(earlier) if !earlier.work.files.is_empty() => Err(interrupted_overwrite(node)),
        _ => Ok(()),
    }
}

fn interrupted_overwrite(node: &Location) -> Error {
    if WriteState::of(node).is_ok_and(|leftover| leftover == Some(WriteState::Busy)) {
        return busy_error(node);
    }
    overwrite_waiting(node)
}

/// Whether the node holds arrays and metadata as `output` would make them, as far as those aren't emptied.
fn is_stored(output: &Output, with_windows: bool, options: &Options, node: &Location) -> bool {
    let same_level = |level: &Level| {
        let location = node.join(&level.path);
        // What release 0.1.0 began has no checksums, and is finished all the same.
        let is_as = |stored: &Node, checksum| {
            let planned = ArrayLayout { checksum, ..level.layout.clone() }.stored_at(location.clone());
            planned.is_ok_and(|planned| stored.metadata == planned.node.metadata)
        };
        let is_alike = |stored: Node| {
            is_as(&stored, level.layout.checksum)
                || options.encoding.checksum.is_none() && is_as(&stored, false)
        };
        is_emptied(&location) || Node::read(&location).ok().flatten().is_some_and(is_alike)
    };
    let group = node.join(&output.path);
    let is_described = |stored: Node| output.is_described_by(&stored.attributes, with_windows);
    output.pyramid.levels.iter().filter(|level| level.is_written).all(same_level)
        && (is_emptied(&group) || Node::read(&group).ok().flatten().is_some_and(is_described))
}

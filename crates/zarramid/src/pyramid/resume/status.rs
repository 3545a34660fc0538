//! Decides from the metadata whether a job is already finished, so that a rerun does nothing.

use serde_json::Value;

use super::result::mismatch_error;
use crate::base::{Error, Result, if_usable, refuse};
use crate::pyramid::job::Job;
use crate::pyramid::options::{Children, Options, Resume};
use crate::pyramid::plan::{Level, Output, Planned, WritePlan};
use crate::storage::{Location, busy_error, interrupted_overwrite_error};
use crate::zarr::{
    ABSENT, ArrayLayout, Attributes, BLEND, CORRECTED, ExistingNode, FIELD_TABLE, JOBS, Journal, MEASUREMENT,
    Node, RECORD, SEGMENTATION, WriteState, is_emptied,
};

fn applied_jobs(attributes: &Attributes) -> Vec<Value> {
    attributes.get(RECORD).and_then(|record| record[JOBS].as_array()).cloned().unwrap_or_default()
}

/// Returns the processing history in `attributes`: zarramid's record, without the list of applied jobs.
pub(crate) fn history_in(attributes: &Attributes) -> Attributes {
    let mut record = attributes.get(RECORD).and_then(Value::as_object).cloned().unwrap_or_default();
    record.shift_remove(JOBS);
    record
}

/// Returns the processing history of the pixels that `job` writes over a node with attributes `inherited`.
pub(super) fn history(job: &Job, inherited: &Attributes) -> Attributes {
    let Some(source) = job.sources().first().map(|source| source.info()) else { return Attributes::new() };
    // A named overwrite from an in-memory or computed source counts as a further step on the same pixels.
    let is_step = job.options.write.overwrite && job.options.job_name().is_some() && source.files.is_empty();
    let given = job.options.metadata.attrs.as_ref().filter(|attrs| attrs.contains_key(RECORD));
    let mut history = job.history.clone().unwrap_or_else(|| {
        let mut history =
            history_in(given.unwrap_or(if is_step { inherited } else { &source.description.attrs }));
        history.retain(|key, _| key != SEGMENTATION || !(source.is_computed || is_step));
        history
    });
    // The list of absent planes belongs to the field table, and is kept if that table is.
    let is_kept = job.options.write.children != Some(Children::Drop)
        && job.attachments.tables.iter().all(|(name, _)| name != FIELD_TABLE);
    if let Some(absent) =
        history_in(inherited).shift_remove(ABSENT).filter(|_| job.options.write.overwrite && is_kept)
    {
        history.entry(ABSENT).or_insert(absent);
    }
    history
}

/// Returns whether the job that `options` name has been applied to the image or array at `node`.
pub(crate) fn is_applied(node: &Location, options: &Options) -> Result<bool> {
    let Some(name) = options.job_name() else { return Ok(false) };
    Ok(matches!(ExistingNode::of(node)?, ExistingNode::Image(stored) | ExistingNode::Array(stored)
        if applied_jobs(&stored.attributes).contains(&name.into())))
}

pub(crate) enum ResumeStatus<'a> {
    Pending(Planned<'a>),
    /// The destination has this plan's metadata. [`super::check_result`] has yet to compare the pixels.
    MetadataMatches(Planned<'a>),
    Finished,
}

/// Plans the job, and decides from the metadata alone whether it resumes a finished write.
pub(crate) fn resume_status<'a>(job: &Job<'a>) -> Result<ResumeStatus<'a>> {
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
    // Check this before planning, since the source may be the image that the job has changed.
    if !(job.sources().is_empty() || job.replaces_own_source) && is_applied(&node, options)? {
        return Ok(ResumeStatus::Finished);
    }
    let mut planned = job.plan_write()?;
    let plan = &mut planned.plan;
    let resumes_finished_write = plan.journal.staged && !options.write.overwrite;
    if plan.new_outputs().next().is_none() {
        return check_no_pending_overwrite(&node).map(|()| ResumeStatus::Pending(planned));
    }
    let (mut record, stored) = (history(job, &plan.inherited), history_in(&plan.inherited));
    let was_changed_since =
        !applied_jobs(&plan.inherited).is_empty() || stored.get(CORRECTED) != record.get(CORRECTED);
    if resumes_finished_write {
        if WriteState::of(&node)? == Some(WriteState::Busy) && Journal::of(&node)?.is_some() {
            return Err(busy_error(&node));
        }
        if let Some(how) = metadata_difference(plan, &record, was_changed_since, options, &node)? {
            return check_no_pending_overwrite(&node).and(Err(mismatch_error(&node, &how)));
        }
        // Later steps have changed the pixels, so they can't be compared with the source.
        if was_changed_since && !is_emptied(&node) {
            return Ok(ResumeStatus::Finished);
        }
    }
    // Only a named overwrite keeps the list of applied jobs. Any other write resets it.
    if let Some(name) = options.job_name().filter(|_| options.write.overwrite) {
        let own = (!job.replaces_own_source).then(|| name.into());
        let jobs = Vec::from_iter(applied_jobs(&plan.inherited).into_iter().chain(own));
        record.extend((!jobs.is_empty()).then(|| (JOBS.into(), jobs.into())));
    }
    let is_from_array = job.sources().first().is_some_and(|source| source.info().files.is_empty());
    let is_stated = options.metadata.attrs.as_ref().is_some_and(|attrs| attrs.contains_key(RECORD));
    if stored.contains_key(CORRECTED) && !record.contains_key(CORRECTED) && is_from_array && !is_stated {
        refuse!(
            node,
            "this image is corrected for illumination, but the new array doesn't say whether it is. If the \
             array was computed from the image, name the overwrite, as in resume=\"denoise\". If the array \
             is raw, set attrs={{\"zarramid\": {{}}}}"
        );
    }
    if let Some(display) = &mut plan.outputs[0].display {
        display.skips_fill = record.contains_key(MEASUREMENT) || record.contains_key(BLEND);
    }
    let attributes = plan.outputs[0].attributes_mut();
    attributes.shift_remove(RECORD);
    attributes.extend((!record.is_empty()).then(|| (RECORD.into(), record.into())));
    Ok(if resumes_finished_write {
        ResumeStatus::MetadataMatches(planned)
    } else {
        ResumeStatus::Pending(planned)
    })
}

/// Returns a phrase that says how the metadata at `node` differs from `plan` and its history `record`.
fn metadata_difference(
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
        (Some((ABSENT, _)), _) => "has different planes than the source now has".into(),
        (Some(_), _) => "is not what this write would make: its pixels were processed differently".into(),
        (None, Some(table)) => format!("has different fields in its {table} than the source now has"),
        _ if has_planned_metadata(plan, !was_changed_since, options, node)? => return Ok(None),
        _ => "is not what this write would make: its levels or metadata differ".into(),
    }))
}

/// Fails if an update would discard the work of an interrupted overwrite.
pub(crate) fn check_no_pending_overwrite(node: &Location) -> Result<()> {
    match Journal::of(node)? {
        Some(earlier) if !earlier.work.files.is_empty() => Err(pending_overwrite_error(node)),
        _ => Ok(()),
    }
}

fn pending_overwrite_error(node: &Location) -> Error {
    if WriteState::of(node).is_ok_and(|state| state == Some(WriteState::Busy)) {
        return busy_error(node);
    }
    interrupted_overwrite_error(node)
}

/// Returns whether the stored metadata matches `plan`. Files emptied by a power loss count as matching.
fn has_planned_metadata(
    plan: &WritePlan,
    with_windows: bool,
    options: &Options,
    node: &Location,
) -> Result<bool> {
    let is_as = |location: &Location, matches: &(dyn Fn(Node) -> bool + Sync)| {
        Ok(is_emptied(location) || if_usable(Node::read(location))?.flatten().is_some_and(matches))
    };
    let same_level = |level: &&Level| {
        let location = node.join(&level.path);
        // An image that release 0.1.0 began has no checksums, but still counts as finished.
        let matches_layout = |stored: &Node, checksum| {
            let planned = ArrayLayout { checksum, ..level.layout.clone() }.stored_at(location.clone());
            planned.is_ok_and(|planned| stored.metadata == planned.node.metadata)
        };
        is_as(&location, &|stored| {
            matches_layout(&stored, level.layout.checksum)
                || options.encoding.checksum.is_none() && matches_layout(&stored, false)
        })
    };
    let same_group = |output: &Output| {
        is_as(&node.join(&output.path), &|stored| output.is_described_by(&stored.attributes, with_windows))
    };
    let levels = plan.outputs.iter().flat_map(|output| &output.pyramid.levels);
    let levels = Vec::from_iter(levels.filter(|level| level.is_written));
    let (levels, groups) =
        node.both(|| node.each(&levels, same_level), || node.each(&plan.outputs, same_group))?;
    Ok(!levels.contains(&false) && !groups.contains(&false))
}

//! Telling that a job has been done, so that a rerun does nothing.

use serde_json::{Value, json};

use crate::commit::{Journal, Leftover, Occupant, busy, overwrite_waiting};
use crate::error::{Error, ErrorKind, Result, refuse};
use crate::store::Location;
use crate::write::plan::{Level, Output, Planned};
use crate::write::{Job, Resume};
use crate::zarr::{Attributes, Node};

/// The attribute that lists, under `jobs`, the named overwrites that have made the pixels what they are.
pub(super) const RECORD: &str = "zarramid";

fn applied(attributes: &Attributes) -> Vec<Value> {
    attributes.get(RECORD).and_then(|record| record["jobs"].as_array()).cloned().unwrap_or_default()
}

/// The job's plan; `None` if it resumes a write that is finished.
pub(in crate::write) fn plan_unless_finished<'a>(job: &Job<'a>) -> Result<Option<Planned<'a>>> {
    let (node, options) = (job.destination()?, &job.options);
    if options.overwrite && options.resume == Some(Resume::Unnamed) || options.job_name() == Some("") {
        refuse!(
            "{node}: to resume an overwrite, give the job a name, as in resume=\"flatfield\" (--resume flatfield). \
             The commit records it, so that a rerun doesn't apply the job twice"
        );
    }
    // This comes before planning, since the source may be the image that the job has changed.
    if let (Some(name), Occupant::Image(stored) | Occupant::Array(stored)) =
        (options.job_name(), Occupant::of(&node)?)
        && !job.sources().is_empty()
        && applied(&stored.attributes).contains(&name.into())
    {
        return Ok(None);
    }

    let mut planned = job.plan()?;
    let plan = &mut planned.plan;
    let has_new_pixels = plan.fed().next().is_some();
    if plan.journal.staged && !options.overwrite {
        if Journal::of(&node)?.is_some_and(|earlier| !earlier.work.files.is_empty()) {
            return Err(interrupted_overwrite(&node));
        }
        if has_new_pixels && plan.outputs.iter().all(|output| is_stored(output, &node)) {
            return Ok(None);
        }
        if has_new_pixels {
            let problem = "what is there is finished, but is not what this write would make. \
                           Choose another path, or replace it with overwrite";
            return Err(Error::new(ErrorKind::Exists, problem).about(&node));
        }
    }
    if has_new_pixels {
        // After a write without a name, nothing is known of what the pixels have been through.
        let attributes = plan.outputs[0].attributes_mut();
        attributes.shift_remove(RECORD);
        if let Some(name) = options.job_name().filter(|_| options.overwrite) {
            let jobs = Vec::from_iter(applied(&plan.inherited).into_iter().chain([name.into()]));
            attributes.insert(RECORD.into(), json!({"jobs": jobs}));
        }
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

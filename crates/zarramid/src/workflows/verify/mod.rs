//! Checking what is stored, whoever wrote it, and mending what can be made again.
//!
//! The `survey` walks the nodes, judges their `metadata` and lists the arrays. Then `pixels` decodes
//! those on all threads, and holds each level against the one above. `repair` acts on what they found.

mod findings;
mod metadata;
mod options;
mod pixels;
mod repair;
mod report;
mod survey;
mod target;

use crate::base::{Error, ErrorKind, Monitor, Result, positive, with_workers};
use crate::storage::{Address, EntryKind, Location};
use findings::Findings;
pub use options::VerifyOptions;
pub use report::{Problem, ProblemKind, Remark, Report};
use survey::Survey;
use target::CheckTarget;

/// Checks the array or group at `path`, and all below it: the metadata against the NGFF rules, that
/// every stored chunk decodes, that our levels follow from each other, and that no write left anything.
///
/// Nothing is changed unless `options` ask for repair. What is wrong with the data is in the report;
/// an error means that the check itself could not be made.
pub fn verify(
    path: impl Into<Address>,
    options: &VerifyOptions,
    monitor: &mut dyn Monitor,
) -> Result<Report> {
    options.limits.threads.map(|threads| positive("threads", threads)).transpose()?;
    let root = Location::new(path)?;
    let options = &VerifyOptions { repair: options.repair || options.accept_missing, ..options.clone() };
    match root.kind()? {
        Some(EntryKind::Folder) => {}
        Some(EntryKind::File) => {
            return Err(Error::format(root, "this is a file. Give the folder of a Zarr array or group"));
        }
        None => return Err(Error::new(ErrorKind::NotFound, "there is nothing. Check the path").at(root)),
    }

    let mut findings = Findings::default();
    let mut subjects = inspect(&root, options, &findings, monitor)?;
    if options.repair && repair::rebuild_all(&subjects, options, &findings, monitor)? {
        findings = findings.only_repairs();
        subjects = inspect(&root, options, &findings, monitor)?;
    }
    if options.repair {
        repair::explain_refusals(&subjects, &findings);
    }
    Ok(findings.into_report())
}

fn inspect(
    root: &Location,
    options: &VerifyOptions,
    findings: &Findings,
    monitor: &mut dyn Monitor,
) -> Result<Vec<CheckTarget>> {
    // The total is not known yet, and monitors divide by it.
    let subjects = with_workers(1, 1, monitor, |workers| Survey::of(root, options, findings, workers))?;
    pixels::check(&subjects, options, findings, monitor)?;
    Ok(subjects)
}

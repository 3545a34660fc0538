//! Checking stored Zarr data from any writer, and repairing what can be rebuilt.
//!
//! `survey` walks the nodes, checks their `metadata`, and lists the arrays as `CheckTarget`s. `pixels`
//! decodes those in parallel and compares each level with the one above. `repair` then rebuilds bad levels.
//! All three record their results in `Findings`, which becomes the `Report`.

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

/// Verifies the array or group at `path` and everything below it. Checks that the metadata follows the NGFF
/// rules, that every stored chunk decodes, that the levels which zarramid made match each other, and that no
/// write is unfinished.
///
/// Changes nothing unless `options` ask for repair. Problems with the data are in the report. An error means
/// that the check itself could not run.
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
        None => return Err(Error::new(ErrorKind::NotFound, "nothing exists here. Check the path").at(root)),
    }

    let mut findings = Findings::default();
    let mut targets = inspect(&root, options, &findings, monitor)?;
    if options.repair && repair::rebuild_all(&targets, options, &findings, monitor)? {
        findings = findings.only_repairs();
        targets = inspect(&root, options, &findings, monitor)?;
    }
    if options.repair {
        repair::explain_refusals(&targets, &findings);
    }
    Ok(findings.into_report())
}

fn inspect(
    root: &Location,
    options: &VerifyOptions,
    findings: &Findings,
    monitor: &mut dyn Monitor,
) -> Result<Vec<CheckTarget>> {
    // The total isn't known yet. Use 1, since monitors divide by it.
    let targets = with_workers(1, 1, monitor, |workers| Survey::run(root, options, findings, workers))?;
    pixels::check(&targets, options, findings, monitor)?;
    Ok(targets)
}

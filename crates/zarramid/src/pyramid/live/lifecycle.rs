//! Creating and closing a live image or mosaic.

use super::levels::Levels;
use super::settings::{LiveOptions, Settings};
use crate::base::{Error, Monitor, Result};
use crate::pyramid::job::Job;
use crate::storage::{Address, Location};

/// Runs a job that makes an empty image, unless that could then not be written to. It returns how to open it.
pub(super) fn create(job: &Job, monitor: &mut dyn Monitor) -> Result<(Address, LiveOptions)> {
    let (options, plan) = (LiveOptions::from(&job.options), job.plan_write()?.plan);
    Settings::new(&Levels::planned(&plan.outputs[0].pyramid, &job.destination()?)?, &options)?;
    job.run(monitor).and_then(|_| Ok((job.address()?, options)))
}

pub(super) fn closed(location: &Location, remedy: &str) -> Error {
    Error::invalid(format!("it has been closed. {remedy}")).at(location)
}

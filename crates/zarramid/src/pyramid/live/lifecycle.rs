//! Code that live images and mosaics share for creating and closing.

use super::levels::Levels;
use super::settings::{LiveOptions, Settings};
use crate::base::{Error, Monitor, Result};
use crate::pyramid::job::Job;
use crate::storage::{Address, Location};

/// Runs a job that creates an empty image, and returns the address and options to open it with. It checks
/// first that the image could then be opened for writing.
pub(super) fn create(job: &Job, monitor: &mut dyn Monitor) -> Result<(Address, LiveOptions)> {
    let (options, plan) = (LiveOptions::from(&job.options), job.plan_write()?.plan);
    Settings::new(&Levels::planned(&plan.outputs[0].pyramid, &job.destination()?)?, &options)?;
    job.run(monitor).and_then(|_| Ok((job.address()?, options)))
}

pub(super) fn closed_error(location: &Location, remedy: &str) -> Error {
    Error::invalid(format!("this handle has been closed. {remedy}")).at(location)
}

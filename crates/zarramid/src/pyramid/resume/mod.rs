//! Resumes interrupted writes, and recognises finished ones.
//!
//! `status` and `result` decide whether a job is already finished, by its metadata and then by its pixels.
//! `state` finds the files that an interrupted write has finished, and `read_back` reads them again.
//! `compare`, `fingerprint` and `sources` make sure that the source is still the same.

mod compare;
mod consistency;
mod fingerprint;
mod read_back;
mod result;
mod sources;
mod state;
mod status;
#[cfg(test)]
mod tests;

pub(crate) use compare::FinishedLevel;
pub(crate) use consistency::ResumeState;
pub(crate) use fingerprint::{SourceFiles, SourceListings};
pub(crate) use read_back::ReadBack;
pub(crate) use result::check_result;
pub(crate) use sources::{
    check_arrays_complete, check_sources, check_unchanged, identity_without_damaged_file,
};
pub(crate) use state::find_resume_state;
pub(crate) use status::{ResumeStatus, check_no_pending_overwrite, history_in, is_applied, resume_status};

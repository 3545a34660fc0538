//! Resuming: whether a write is finished already, what an interrupted one has stored, and using that.

mod attempts;
mod compare;
mod fingerprint;
mod finished;
mod read_back;
mod result;
mod sources;
mod state;
#[cfg(test)]
mod tests;

pub(crate) use attempts::ResumeState;
pub(crate) use compare::FinishedLevel;
pub(crate) use fingerprint::SourceFiles;
pub(crate) use finished::{ResumeStatus, history_in, status, unless_overwritten};
pub(crate) use read_back::ReadBack;
pub(crate) use result::confirm;
pub(crate) use sources::{check_sources, check_unchanged, excusing};
pub(crate) use state::survey;

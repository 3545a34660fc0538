//! Resuming: whether a write is finished already, what an interrupted one has stored, and using that.

mod attempts;
mod compare;
mod earlier;
mod fingerprint;
mod finished;
mod read_back;
mod result;
mod sources;
#[cfg(test)]
mod tests;

pub(crate) use compare::Finished;
pub(super) use earlier::{Salvage, survey};
pub(super) use fingerprint::SourceFiles;
pub(crate) use finished::history_in;
pub(super) use finished::{Status, status, unless_overwritten};
pub(super) use read_back::ReadBack;
pub(super) use result::confirm;
pub(super) use sources::{check_sources, check_unchanged, excusing};

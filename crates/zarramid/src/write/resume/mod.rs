//! Resuming: whether a write is finished already, what an interrupted one has stored, and using that.

mod earlier;
mod fingerprint;
mod finished;
mod read_back;
#[cfg(test)]
mod tests;

pub(super) use earlier::{Salvage, survey};
pub(crate) use finished::history_in;
pub(super) use finished::plan_unless_finished;
pub(super) use read_back::ReadBack;

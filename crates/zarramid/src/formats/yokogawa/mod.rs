//! The folders of Yokogawa's CellVoyager: a file for each field, channel and plane, and XML that lists them.
//!
//! The `records` of the `.mlf` say what each file shows, and the `setup` in the `.mrf` and `.mes` what the
//! channels are. From all of them, `arrange` makes one canvas for every well, which `files` then fills.

mod arrange;
mod open;
mod records;
mod setup;
mod timing;
mod xml;

pub(crate) use open::YokogawaFormat;

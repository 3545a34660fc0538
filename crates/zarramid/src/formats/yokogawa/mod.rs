//! Yokogawa CellVoyager plates: a file for each field, channel and plane, and XML that lists them.
//!
//! `records` reads what each file shows from the `.mlf`, and `setup` reads the channels from the `.mrf` and
//! `.mes`. `timing` finds the time axis, and `arrange` sorts the files into channels and planes.

mod arrange;
mod open;
mod records;
mod setup;
mod timing;

pub(crate) use open::YokogawaFormat;

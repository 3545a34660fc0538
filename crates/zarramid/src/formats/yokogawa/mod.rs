//! Yokogawa CellVoyager plates: a file for each field, channel and plane, and XML that lists them.
//!
//! `records` reads what each file shows from the `.mlf`, and `setup` reads the channels from the `.mrf` and
//! `.mes`. `timing` finds the time axis, and `arrange` places each file on a canvas that all wells share.

mod arrange;
mod open;
mod records;
mod setup;
mod timing;
mod xml;

pub(crate) use open::YokogawaFormat;

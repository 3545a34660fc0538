//! The graph driver: a job as tasks that someone else schedules, on one machine or many.
//!
//! There is a task for each block of the source. It runs a cascade, stores the files that it covers
//! whole, and hands on the rest in [`Parcel`]s: borders, reduced pixels, and encoded chunks of shared
//! shards. Further tasks gather those. This serves the Python package, and is not a stable interface.

mod blocks;
mod claim;
mod lane;
mod parcel;
mod routes;
mod spread;
mod tasks;
#[cfg(test)]
mod tests;
mod worker;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::error::{Error, Result};
pub use parcel::Parcel;
pub use spread::{Lengths, Schedule, Spread};
pub use tasks::{Block, Task, TaskId};
pub use worker::{Outcome, Worker};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const OTHER_VERSION: &str =
    "the workers run another version of zarramid. Install the same one on all of them";

#[derive(Serialize, Deserialize)]
struct Packed<T> {
    version: String,
    value: T,
}

/// The form in which a value such as a [`Spread`], [`Worker`] or [`Outcome`] goes to another process.
pub fn pack(value: &impl Serialize) -> String {
    serde_json::to_string(&Packed { version: VERSION.into(), value }).expect("all keys are strings")
}

/// The inverse of [`pack`].
pub fn unpack<T: DeserializeOwned>(text: &str) -> Result<T> {
    let packed = serde_json::from_str::<Packed<T>>(text).ok().filter(|packed| packed.version == VERSION);
    packed.map(|packed| packed.value).ok_or_else(|| Error::invalid(OTHER_VERSION))
}

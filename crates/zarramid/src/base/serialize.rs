//! Sending values to other processes that run the same version of zarramid.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::error::{Error, Result};

const VERSION: &str = env!("CARGO_PKG_VERSION");
pub(crate) const OTHER_VERSION: &str =
    "the workers run another version of zarramid. Install the same one on all of them";

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: String,
    value: T,
}

/// The form in which a value such as a [`DistributedJob`], [`Worker`] or [`Outcome`] goes to another process.
pub fn serialize(value: &impl Serialize) -> String {
    serde_json::to_string(&Versioned { version: VERSION.into(), value }).expect("all keys are strings")
}

/// The inverse of [`serialize`].
pub fn deserialize<T: DeserializeOwned>(text: &str) -> Result<T> {
    let packed = serde_json::from_str::<Versioned<T>>(text).ok().filter(|packed| packed.version == VERSION);
    packed.map(|packed| packed.value).ok_or_else(|| Error::invalid(OTHER_VERSION))
}

//! Sending values to other processes that run the same version of zarramid.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::error::{Error, Result};

const VERSION: &str = env!("CARGO_PKG_VERSION");
pub(crate) const OTHER_VERSION: &str =
    "the workers run another version of zarramid. Install the same version on the client and all workers";

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: String,
    value: T,
}

/// Serializes a value, such as a [`Worker`](crate::distributed::Worker), for another process.
pub fn serialize(value: &impl Serialize) -> String {
    serde_json::to_string(&Versioned { version: VERSION.into(), value }).expect("all keys are strings")
}

/// Serializes a large value compactly, without its version.
pub(crate) fn to_bytes(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("memory takes any bytes")
}

pub(crate) fn from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|_| Error::invalid(OTHER_VERSION))
}

/// Serializes a path that need not be UTF-8, for `#[serde(with)]`.
pub(crate) mod any_path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(from).map(Into::into)
    }
}

/// Parses the output of [`serialize`]. Fails if another version of zarramid wrote it.
pub fn deserialize<T: DeserializeOwned>(text: &str) -> Result<T> {
    let message =
        serde_json::from_str::<Versioned<T>>(text).ok().filter(|message| message.version == VERSION);
    message.map(|message| message.value).ok_or_else(|| Error::invalid(OTHER_VERSION))
}

//! The record of a write that is under way.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::error::{Error, Result};
use crate::store::Location;
use crate::zarr::{read_json, to_bytes};

/// The version of the private files' format.
const VERSION: u64 = 1;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Journal {
    /// Whether the pixels go into `new/`, because they replace stored ones.
    pub staged: bool,
    pub written: Written,
}

/// Which entries of the node a write makes, besides its metadata.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Written {
    /// These folders.
    Folders(Vec<String>),
    /// The chunks of an array.
    Chunks,
}

impl Written {
    /// Those entries, as far as they can be in `folder`.
    pub fn entries(&self, folder: &Location) -> Result<Vec<String>> {
        let is_chunk = |name: &String| {
            let numbers = name.strip_prefix("c.").unwrap_or(name);
            name == "c" || numbers.split('.').all(|number| number.parse::<u64>().is_ok())
        };
        Ok(match self {
            Self::Folders(names) => names.clone(),
            Self::Chunks => folder.list()?.into_iter().filter(is_chunk).collect(),
        })
    }
}

/// Stores one of the private records, with the format's version.
pub(super) fn save(record: &impl Serialize, file: &Location, workspace: &Location) -> Result<()> {
    let mut document = serde_json::to_value(record).expect("records have only string keys");
    document["version"] = VERSION.into();
    file.write(&to_bytes(&document), workspace)
}

/// Reads one of the private records, if it is there.
pub(super) fn load<T: DeserializeOwned>(file: &Location) -> Result<Option<T>> {
    let Some(document) = read_json(file)? else { return Ok(None) };
    if document.get("version").and_then(Value::as_u64).is_some_and(|version| version > VERSION) {
        return Err(Error::format(
            file,
            "a newer zarramid left this write unfinished. Upgrade, and run it again",
        ));
    }
    serde_json::from_value(document.into()).map(Some).map_err(|cause| Error::damaged(file, cause))
}

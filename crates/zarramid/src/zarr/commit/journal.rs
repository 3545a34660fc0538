//! The record of a write that is under way.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::resume_log::{FileSet, read_log};
use crate::base::{Error, ErrorKind, Result};
use crate::storage::{Location, PrivateDir, RunId};
use crate::zarr::node::{json_bytes, read_json};

/// The version of the private files' format.
const VERSION: u64 = 1;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Journal {
    /// Whether the pixels go into `new/`, because they replace stored ones.
    pub staged: bool,
    pub written: WrittenEntries,
    pub work: WriteIdentity,
}

/// The values that must match for a write to resume an interrupted write.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct WriteIdentity {
    /// The id of the write's first run.
    pub id: RunId,
    /// The job name that the user gave with `resume`.
    pub job: Option<String>,
    /// Every setting that affects the stored bytes.
    pub plan: Value,
    /// For each source, a hash of its files' names, sizes and times, if it has files.
    pub sources: Vec<Option<u64>>,
    /// For each source, the number of files in the grid of its level 0.
    pub files: Vec<usize>,
    /// Source files that were found damaged. The hashes omit them, so that users can restore them.
    #[serde(default)]
    pub damaged: Vec<String>,
    /// False if release 0.1.0, whose plans have other defaults, began the write.
    #[serde(default)]
    pub has_safe_defaults: bool,
}

impl Journal {
    pub fn new(staged: bool, written: WrittenEntries) -> Self {
        Self { staged, written, work: WriteIdentity::default() }
    }

    /// Reads the journal of the node's unfinished write. A journal torn by a power cut counts as missing.
    pub fn of(node: &Location) -> Result<Option<Self>> {
        let file = PrivateDir::of(node).journal();
        if read_json(&file).is_err_and(|error| error.kind() == ErrorKind::Format) {
            Ok(None)
        } else {
            load_record(&file)
        }
    }

    /// Returns the number of level-0 files that are logged as finished, and the total.
    pub fn progress(&self, node: &Location) -> Result<(usize, usize)> {
        let (all, mut finished) = (&self.work.files, vec![FileSet::default(); self.work.files.len()]);
        read_log(node, |records| {
            let known = records
                .iter()
                .filter(|record| all.get(record.output).is_some_and(|&files| record.file < files));
            known.for_each(|record| finished[record.output].insert(record.file));
            Ok(())
        })?;
        Ok((finished.iter().map(FileSet::count).sum(), all.iter().sum()))
    }
}

/// The entries that a write creates in the node, besides the metadata.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum WrittenEntries {
    Folders(Vec<String>),
    /// The chunks of an array.
    Chunks,
}

impl WrittenEntries {
    /// Whether an entry of an array's folder is a chunk, or a folder of chunks.
    pub fn is_chunk(name: &str) -> bool {
        let numbers = name.strip_prefix("c.").unwrap_or(name);
        name == "c" || numbers.split('.').all(|number| number.parse::<u64>().is_ok())
    }

    /// Returns the names of the entries. For chunks, this lists `folder`.
    pub fn entries(&self, folder: &Location) -> Result<Vec<String>> {
        Ok(match self {
            Self::Folders(names) => names.clone(),
            Self::Chunks => folder.list()?.into_iter().filter(|name| Self::is_chunk(name)).collect(),
        })
    }
}

/// Serialises a journal or an intent, with the format version.
pub(super) fn record_bytes(record: &impl Serialize) -> Vec<u8> {
    let mut document = serde_json::to_value(record).expect("records have only string keys");
    document["version"] = VERSION.into();
    json_bytes(&document)
}

/// Reads a journal or an intent. Returns `None` if the file is missing.
pub(super) fn load_record<T: DeserializeOwned>(file: &Location) -> Result<Option<T>> {
    let Some(document) = read_json(file)? else { return Ok(None) };
    if document.get("version").and_then(Value::as_u64).is_some_and(|version| version > VERSION) {
        return Err(Error::format(
            file,
            "a newer zarramid left this write unfinished. Upgrade, and run it again",
        ));
    }
    serde_json::from_value(document.into()).map(Some).map_err(|cause| Error::damaged(file, cause))
}

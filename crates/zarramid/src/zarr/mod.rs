//! Zarr v2 and v3: the arrays that we write, and the arrays and groups of any writer.

mod consolidated;
mod copy;
mod json;
mod layout;
mod manifest;
mod node;
mod pipeline;
mod reader;
mod shard;
mod stored;
mod text;
mod writer;

use crate::error::{Error, Result};
use serde::{Deserialize, Serialize};

pub(crate) use consolidated::refresh_consolidated;
pub(crate) use copy::{check_convertible, convert_array, copy_file, write_floats};
pub(crate) use json::{Attributes, parse_json, read_json, to_bytes};
pub(crate) use layout::Layout;
pub(crate) use manifest::{FileNumbers, MANIFEST, Manifest, lost};
pub(crate) use node::{
    DOCUMENTS, Document, Group, Node, PRIVATE_FOLDER, is_emptied, is_litter, unlisted, write_documents,
};
pub(crate) use reader::ChunkReader;
pub(crate) use shard::ShardIndex;
pub(crate) use stored::{StoredArray, Unread};
pub(crate) use text::TextArray;
pub(crate) use writer::{ChunkWriter, FileRewrite};

/// A version of the Zarr format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ZarrFormat {
    /// Version 2, which NGFF uses up to 0.4.
    V2 = 2,
    /// Version 3, which has shards.
    V3 = 3,
}

impl TryFrom<i64> for ZarrFormat {
    type Error = Error;

    fn try_from(number: i64) -> Result<Self> {
        match number {
            2 => Ok(Self::V2),
            3 => Ok(Self::V3),
            _ => crate::error::refuse!("there is no zarr_format {number}. Use 2 or 3"),
        }
    }
}

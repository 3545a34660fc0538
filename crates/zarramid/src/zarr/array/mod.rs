//! Zarr arrays: their layout, and reading and writing their chunks and shards.

mod copy;
mod entries;
mod layout;
mod manifest;
mod pipeline;
mod reader;
mod rewrite;
mod shard;
mod stored;
mod stored_files;
mod text;
mod writer;

pub(crate) use copy::{check_convertible, convert_array, copy_file, write_floats};
pub(crate) use entries::{ArrayEntries, ArrayEntry, check_complete, stored_files};
pub(crate) use layout::ArrayLayout;
pub(crate) use manifest::{FileNumbers, MANIFEST, Manifest, lost_file_error};
pub(crate) use reader::ChunkReader;
pub(crate) use rewrite::FileRewrite;
pub(crate) use shard::ShardWriter;
pub(crate) use stored::{StoredArray, Unread};
pub(crate) use text::TextArray;
pub(crate) use writer::ChunkWriter;

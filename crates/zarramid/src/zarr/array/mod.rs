//! Zarr arrays.
//!
//! `ArrayLayout` describes an array to be written, and `StoredArray` an existing one, from any writer.
//! `ChunkReader`, `ChunkWriter` and `ShardWriter` convert between pixels and stored bytes. `read_ahead`
//! keeps many requests to a bucket in flight. `ArrayEntries` lists the files that exist, and the `Manifest` those that should.

mod copy;
mod entries;
mod layout;
mod manifest;
mod observed;
mod pipeline;
mod read_ahead;
mod reader;
mod rewrite;
mod shard;
mod shard_index;
mod stored;
mod stored_manifest;
mod text;
mod writer;

pub(crate) use copy::{check_convertible, convert_array, copy_file, copy_files, write_floats};
pub(crate) use entries::{ArrayEntries, ArrayEntry, check_complete, stored_files};
pub(crate) use layout::ArrayLayout;
pub(crate) use manifest::{FileNumbers, MANIFEST, Manifest, lost_file_error};
pub(crate) use reader::ChunkReader;
pub(crate) use rewrite::FileRewrite;
pub(crate) use shard::ShardWriter;
pub(crate) use stored::{ArrayError, StoredArray};
pub(crate) use text::TextArray;
pub(crate) use writer::ChunkWriter;

//! Zarr arrays.
//!
//! `ArrayLayout` describes an array to be written, and `StoredArray` an existing one, from any writer.
//! `ChunkReader`, `ChunkWriter` and `ShardWriter` convert between pixels and stored bytes. `WindowReader` decodes
//! only some blocks of an `open_chunk`, and keeps them in the `cache`. `locate` finds a chunk's bytes, and
//! `read_ahead` does so with many requests to a bucket in flight. `ArrayEntries` lists the files that exist, and
//! the `Manifest` those that should.

mod cache;
mod copy;
mod entries;
mod layout;
mod locate;
mod manifest;
mod observed;
mod open_chunk;
mod pipeline;
mod read_ahead;
mod reader;
mod rewrite;
mod shard;
mod shard_index;
mod stored;
mod stored_manifest;
mod text;
mod windows;
mod writer;

pub use cache::ChunkCache;
pub(crate) use copy::{check_convertible, convert_array, copy_file, copy_files, write_floats};
pub(crate) use entries::{ArrayEntries, ArrayEntry, check_complete, stored_files};
pub(crate) use layout::ArrayLayout;
pub(crate) use manifest::{FileNumbers, MANIFEST, Manifest, lost_file_error};
pub(crate) use reader::ChunkReader;
pub(crate) use rewrite::FileRewrite;
pub(crate) use shard::ShardWriter;
pub(crate) use stored::{ArrayError, StoredArray};
pub(crate) use text::TextArray;
pub(crate) use windows::{WindowReader, Windows};
pub(crate) use writer::ChunkWriter;

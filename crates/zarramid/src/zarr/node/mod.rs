//! The metadata files of arrays and groups, in both Zarr formats, and their consolidated copies.

mod consolidated;
mod documents;
mod format;
mod json;

pub(crate) use consolidated::{
    consolidated_above, has_consolidated, keeps_consolidated, reconsolidate, refresh_consolidated,
    restore_consolidated, withdraw_consolidated,
};
pub(crate) use documents::{
    Document, Group, Node, child_nodes, is_emptied, join_path, unlisted, write_documents,
};
pub use format::ZarrFormat;
pub(crate) use json::{Attributes, json_bytes, parse_json, read_json};

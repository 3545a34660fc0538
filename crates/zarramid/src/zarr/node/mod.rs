//! The metadata files of arrays and groups.

mod consolidated;
mod documents;
mod format;
mod json;

pub(crate) use consolidated::refresh_consolidated;
pub(crate) use documents::{
    DOCUMENTS, Document, Group, Node, PRIVATE_FOLDER, is_emptied, is_ignored, join_path, unlisted,
    write_documents,
};
pub use format::ZarrFormat;
pub(crate) use json::{Attributes, json_bytes, parse_json, read_json};

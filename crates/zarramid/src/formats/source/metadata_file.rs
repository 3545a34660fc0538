//! A file's own metadata, which is stored with its converted image.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use crate::base::{Error, Result};

/// One document. It is made only when an image is written, since it can be large.
#[derive(Clone)]
pub(crate) struct MetadataFile {
    pub name: String,
    read: Arc<dyn Fn() -> Result<Vec<u8>> + Send + Sync>,
}

impl MetadataFile {
    pub fn new(name: impl Into<String>, read: impl Fn() -> Result<Vec<u8>> + Send + Sync + 'static) -> Self {
        Self { name: name.into(), read: Arc::new(read) }
    }

    pub fn text(name: impl Into<String>, text: String) -> Self {
        Self::new(name, move || Ok(text.clone().into_bytes()))
    }

    pub fn json<T: Serialize>(
        name: impl Into<String>,
        read: impl Fn() -> Result<T> + Send + Sync + 'static,
    ) -> Self {
        Self::new(name, move || serde_json::to_vec_pretty(&read()?).map_err(Error::external))
    }

    pub fn read(&self) -> Result<Vec<u8>> {
        (self.read)()
    }
}

/// Only clones are equal.
impl PartialEq for MetadataFile {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.read, &other.read)
    }
}

impl fmt::Debug for MetadataFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

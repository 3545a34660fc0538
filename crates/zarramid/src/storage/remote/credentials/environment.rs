//! The variables and files that credentials are looked up in.

use std::path::{Path, PathBuf};

use crate::base::{Error, Result};
use crate::storage::local::none_if_missing;

/// Access to environment variables and configuration files, which tests replace.
pub(crate) trait Environment {
    fn variable(&self, name: &str) -> Option<String>;

    fn home(&self) -> Option<PathBuf>;

    fn text(&self, path: &Path) -> Result<Option<String>>;
}

pub(crate) struct ProcessEnvironment;

impl Environment for ProcessEnvironment {
    fn variable(&self, name: &str) -> Option<String> {
        std::env::var(name).ok().filter(|value| !value.trim().is_empty())
    }

    fn home(&self) -> Option<PathBuf> {
        std::env::home_dir()
    }

    fn text(&self, path: &Path) -> Result<Option<String>> {
        let bytes = none_if_missing(std::fs::read(path));
        let bytes = bytes.map_err(|cause| Error::io(path.display(), "read it", cause))?;
        // PowerShell writes UTF-16 with a byte order mark, which `decode` detects.
        Ok(bytes.map(|bytes| encoding_rs::UTF_8.decode(&bytes).0.into_owned()))
    }
}

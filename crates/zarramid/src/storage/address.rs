//! A path or a URL, as users give it.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::local::Local;
use super::remote::{Remote, StorageOptions, Url, is_known_scheme, split_scheme};
use super::store::ReadStore;
use super::zip::Archive;
use crate::base::{Error, Result, refuse};

/// A path, or a URL such as `s3://bucket/image.ome.zarr` with the options to reach it.
///
/// Any path or string converts into one. `Display` hides secrets, but serialising includes them.
///
/// ```
/// use zarramid::{Address, StorageOptions};
///
/// let options = StorageOptions::new([("endpoint", "https://storage.example"), ("anonymous", "true")])?;
/// let address = Address::new("s3://bucket/image.ome.zarr/", &options)?;
/// assert_eq!(address.to_string(), "s3://bucket/image.ome.zarr");
/// # Ok::<(), zarramid::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    path: OsString,
    options: StorageOptions,
}

impl Address {
    /// Makes a path absolute. For a URL, looks up credentials and fails if there are none. Sends no request.
    pub fn new(path: impl AsRef<Path>, options: &StorageOptions) -> Result<Self> {
        let (store, path) = Self { path: path.as_ref().into(), options: options.clone() }.locate()?;
        store.check(&path).map_err(|error| error.at(path.display()))?;
        Ok(Self::of(&*store, path))
    }

    pub(super) fn of(store: &dyn ReadStore, path: PathBuf) -> Self {
        Self { path: path.into(), options: store.options() }
    }

    /// Returns the path, or the URL as text.
    pub fn path(&self) -> &Path {
        self.path.as_ref()
    }

    /// Checks that each of `options` applies to at least one of `paths`.
    pub fn check_options(options: &StorageOptions, paths: &[impl AsRef<Path>]) -> Result<()> {
        let urls = paths.iter().filter_map(|path| split_scheme(path.as_ref().to_str()?));
        options.check_applicable(&Vec::from_iter(
            urls.map(|(scheme, _)| scheme).filter(|&scheme| scheme != "file"),
        ))
    }

    /// Resolves the address to a store and an absolute path in that store.
    pub(super) fn locate(&self) -> Result<(Arc<dyn ReadStore>, PathBuf)> {
        let text = self.path.to_str().unwrap_or_default();
        let path = match split_scheme(text) {
            Some(("file", rest)) if cfg!(windows) && rest.get(2..3) == Some(":") => {
                Path::new(rest.trim_start_matches('/'))
            }
            Some(("file", rest)) => Path::new(rest),
            Some((scheme, rest)) => {
                let url = Url::parse(scheme, rest)?;
                return Ok((Arc::new(Remote::new(&url, &self.options)), url.text.into()));
            }
            None => self.path(),
        };
        if let Some((scheme, _)) = text.split_once(":/").filter(|(it, _)| is_known_scheme(it)) {
            refuse!(
                "the {scheme}:// address has lost a slash, as happens in pathlib.Path. Give it as a string"
            );
        }
        if path.as_os_str().is_empty() {
            refuse!("the path is empty. Give the name of a file or folder");
        }
        // Expand `~` as a shell would: nobody means a folder of that name.
        let expanded =
            path.strip_prefix("~").ok().zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
        let absolute = std::path::absolute(expanded.as_deref().unwrap_or(path))
            .map_err(|cause| Error::io(path.display(), "resolve it", cause))?;
        let path = PathBuf::from_iter(absolute.components());
        Ok((Archive::containing(&path).map_or(Arc::new(Local) as _, |archive| archive as _), path))
    }
}

impl<P: AsRef<Path>> From<P> for Address {
    fn from(path: P) -> Self {
        Self { path: path.as_ref().into(), options: StorageOptions::default() }
    }
}

impl From<&Self> for Address {
    fn from(address: &Self) -> Self {
        address.clone()
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Address").field(&self.to_string()).finish()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.locate().map_or_else(|_| "an invalid address".into(), |(_, path)| one_line(&path)).fmt(f)
    }
}

/// Formats `path` for a one-line message, with line breaks escaped.
pub(super) fn one_line(path: &Path) -> String {
    path.to_string_lossy().replace('\n', "\\n")
}

//! Paths, and URLs with their storage options.

use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

use pyo3::prelude::*;
use zarramid::StorageOptions;
use zarramid::distributed::{deserialize, serialize};

use crate::errors::to_py_err;

type Pairs = Vec<(String, String)>;

/// An absolute path or a URL. Pickles include its secrets, but `str` and `repr` don't.
#[pyclass(frozen, module = "zarramid._core")]
pub struct Address(pub zarramid::Address);

#[pymethods]
impl Address {
    #[new]
    fn unpack(packed: &str) -> PyResult<Self> {
        deserialize(packed).map(Self).map_err(to_py_err)
    }

    fn __getnewargs__(&self) -> (String,) {
        (serialize(&self.0),)
    }

    #[staticmethod]
    fn of(path: PathBuf, options: Pairs) -> PyResult<Self> {
        StorageOptions::new(options)
            .and_then(|options| zarramid::Address::new(path, &options))
            .map(Self)
            .map_err(to_py_err)
    }

    /// Raises an error if the options apply to none of `paths`.
    #[staticmethod]
    fn check_options(options: Pairs, paths: Vec<PathBuf>) -> PyResult<()> {
        StorageOptions::new(options)
            .and_then(|options| zarramid::Address::check_options(&options, &paths))
            .map_err(to_py_err)
    }

    #[getter]
    fn is_url(&self) -> bool {
        !self.0.path().is_absolute()
    }

    fn __str__(&self) -> &OsStr {
        self.0.path().as_os_str()
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }

    fn __eq__(&self, other: &Self) -> bool {
        self.0 == other.0
    }

    fn __hash__(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.0.path().hash(&mut hasher);
        hasher.finish()
    }
}

//! Changing a stored image or plate without writing pixels.

use pyo3::{prelude::*, types::PyDict};

use crate::address::Address;
use crate::errors::call_engine;
use crate::monitor::Monitor;
use crate::options::{json_object, options};

#[pyfunction]
pub fn update_attrs(py: Python, path: &Address, set: &Bound<PyAny>, removed: Vec<String>) -> PyResult<()> {
    let set = json_object(set)?;
    call_engine(py, || zarramid::update_attrs(&path.0, set, &removed))
}

#[pyfunction]
pub fn update_metadata(py: Python, path: &Address, keywords: &Bound<PyDict>) -> PyResult<()> {
    let (changes, monitor) = (options(keywords)?.metadata, &mut Monitor::with_warnings(py)?);
    call_engine(py, || zarramid::update_metadata(&path.0, &changes, monitor))
}

#[pyfunction]
pub fn remove_labels(py: Python, path: &Address, name: &str) -> PyResult<()> {
    let monitor = &mut Monitor::with_warnings(py)?;
    call_engine(py, || zarramid::remove_labels(&path.0, name, monitor))
}

#[pyfunction]
pub fn remove_table(py: Python, path: &Address, name: &str) -> PyResult<()> {
    let monitor = &mut Monitor::with_warnings(py)?;
    call_engine(py, || zarramid::remove_table(&path.0, name, monitor))
}

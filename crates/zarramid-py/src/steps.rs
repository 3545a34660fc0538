//! The steps that make a lazy source from others, apart from `map_blocks` and `fuse`.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PySlice};
use zarramid::{AxisIndex, AxisSelection};

use crate::errors::{call_engine, to_py_err};
use crate::options::{axes, integer};
use crate::source::{Source, unwrapped};

fn index(value: &Bound<PyAny>) -> PyResult<AxisIndex> {
    if value.is_instance_of::<PyBool>() {
        return Err(PyTypeError::new_err("a bool is no index"));
    }
    value.extract().map(AxisIndex::Name).or_else(|_| integer(value).map(AxisIndex::Number))
}

fn axis_selection(value: &Bound<PyAny>) -> PyResult<AxisSelection> {
    if value.is_instance_of::<PySlice>() {
        let bound =
            |name| Some(value.getattr(name)?).filter(|it| !it.is_none()).map(|it| integer(&it)).transpose();
        return Ok(AxisSelection::Range([bound("start")?, bound("stop")?, bound("step")?]));
    }
    index(value).map(AxisSelection::One).or_else(|_| {
        Ok(AxisSelection::List(value.try_iter()?.map(|item| index(&item?)).collect::<PyResult<_>>()?))
    })
}

/// Converts the arguments of `zarramid.select`.
pub fn selection(
    level: usize,
    roi: Option<(String, String)>,
    by_axis: Vec<(String, Bound<PyAny>)>,
) -> PyResult<zarramid::Selection> {
    let mut selection = zarramid::Selection::default();
    (selection.level, selection.roi) = (level, roi);
    for (name, value) in by_axis {
        let part = axis_selection(&value).map_err(|_| {
            PyTypeError::new_err(format!(
                "{name} can't be {value:?}. Give an int, a slice of ints, a channel's name, or a list"
            ))
        });
        selection.axes.push((name.parse().map_err(to_py_err)?, part?));
    }
    Ok(selection)
}

#[pyfunction]
pub fn name_axes(source: &Source, names: &Bound<PyAny>) -> PyResult<Source> {
    zarramid::name_axes(source.0.clone(), &axes(names)?).map(Source).map_err(to_py_err)
}

#[pyfunction]
pub fn select(
    py: Python,
    source: &Source,
    level: usize,
    roi: Option<(String, String)>,
    by_axis: Vec<(String, Bound<PyAny>)>,
) -> PyResult<Source> {
    let selection = selection(level, roi, by_axis)?;
    call_engine(py, || zarramid::select(source.0.clone(), &selection)).map(Source)
}

#[pyfunction]
pub fn project(py: Python, source: &Source, axis: &str, method: &str) -> PyResult<Source> {
    call_engine(py, || zarramid::project(source.0.clone(), axis.parse()?, method.parse()?)).map(Source)
}

#[pyfunction]
pub fn concat(py: Python, sources: Vec<PyRef<Source>>, axis: &str) -> PyResult<Source> {
    let sources = unwrapped(&sources);
    call_engine(py, || zarramid::concat(sources, axis.parse()?)).map(Source)
}

#[pyfunction]
pub fn relabel(py: Python, source: &Source, mapping: Vec<(i128, i128)>) -> PyResult<Source> {
    call_engine(py, || zarramid::relabel(source.0.clone(), mapping)).map(Source)
}

#[pyfunction]
pub fn followed_labels(py: Python, source: &Source, name: &str) -> PyResult<Source> {
    call_engine(py, || zarramid::distributed::followed_labels(source.0.clone(), name)).map(Source)
}

//! The engine's small values, to and from the forms in which Python has them.

use pyo3::{IntoPyObjectExt, prelude::*};
use zarramid::{DType, Region, Scalar, Slice};

use crate::errors::raise;

/// A region's start and stop on each axis.
pub type Spans = Vec<(usize, usize)>;

pub fn spans(region: &Region) -> Spans {
    region.ranges().map(|range| (range.start, range.end)).collect()
}

/// One for each start, step and count.
pub fn slices(triples: Vec<[usize; 3]>) -> Vec<Slice> {
    triples.into_iter().map(|[start, step, count]| Slice { start, step, count }).collect()
}

/// The type that a numpy typestr names, in either byte order.
pub fn dtype(typestr: &str) -> PyResult<DType> {
    Ok(DType::from_typestr(typestr).map_err(raise)?.0)
}

/// An int of any size, or a float.
pub fn number(py: Python, value: Scalar) -> PyResult<Py<PyAny>> {
    match value {
        Scalar::Int(value) => value.into_py_any(py),
        Scalar::Float(value) => value.into_py_any(py),
    }
}

//! Converts small engine values to and from Python's types.

use pyo3::{IntoPyObjectExt, prelude::*};
use zarramid::{DType, Region, Scalar, Slice};

use crate::errors::to_py_err;

/// A region's start and stop on each axis.
pub type Spans = Vec<(usize, usize)>;

pub fn spans(region: &Region) -> Spans {
    region.ranges().map(|range| (range.start, range.end)).collect()
}

/// The inverse of [`spans`].
pub fn region(spans: Spans) -> Region {
    spans.into_iter().map(|(start, stop)| start..stop).collect()
}

/// Converts `[start, step, count]` triples to slices.
pub fn slices(triples: Vec<[usize; 3]>) -> Vec<Slice> {
    triples.into_iter().map(|[start, step, count]| Slice { start, step, count }).collect()
}

/// Parses a numpy typestr, ignoring its byte order.
pub fn dtype(typestr: &str) -> PyResult<DType> {
    Ok(DType::from_typestr(typestr).map_err(to_py_err)?.0)
}

/// Converts a scalar to a Python int of any size, or a float.
pub fn number(py: Python, value: Scalar) -> PyResult<Py<PyAny>> {
    match value {
        Scalar::Int(value) => value.into_py_any(py),
        Scalar::Float(value) => value.into_py_any(py),
    }
}

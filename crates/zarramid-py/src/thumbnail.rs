//! Thumbnails as shapes and bytes for Python.

use pyo3::{prelude::*, types::PyByteArray};
use zarramid::{Picture, ThumbnailOptions};

use crate::errors::call_engine;
use crate::monitor::Monitor;

/// A height and a width, and three bytes for each pixel.
pub type Rgb<'py> = ([usize; 2], Bound<'py, PyByteArray>);

pub fn thumbnail(
    py: Python<'_>,
    size: Option<i64>,
    labels: bool,
    draw: impl FnOnce(&ThumbnailOptions, &mut Monitor) -> zarramid::Result<Picture> + Send,
) -> PyResult<Rgb<'_>> {
    let mut options = ThumbnailOptions::default();
    (options.size, options.labels) = (size, labels);
    let mut monitor = Monitor::with_warnings(py)?;
    let picture = call_engine(py, || draw(&options, &mut monitor))?;
    Ok((picture.shape(), PyByteArray::new(py, picture.bytes())))
}

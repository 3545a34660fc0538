//! The engine's jobs.

use std::path::PathBuf;

use pyo3::{prelude::*, types::PyDict};
use zarramid::ZarrFormat;

use crate::errors::{engine, raise};
use crate::monitor::Monitor;
use crate::options::{label_display, options};
use crate::source::Source;

/// Something to write.
#[pyclass(frozen, module = "zarramid._core")]
pub struct Job(zarramid::Job<'static>);

#[pymethods]
impl Job {
    #[staticmethod]
    fn image(
        source: &Source,
        path: PathBuf,
        labels: Vec<(String, PyRef<Source>)>,
        keywords: &Bound<PyDict>,
    ) -> PyResult<Self> {
        let job = zarramid::Job::image(source.0.clone(), path, options(keywords)?);
        Ok(Self(labels.into_iter().fold(job, |job, (name, source)| job.with_labels(name, source.0.clone()))))
    }

    #[staticmethod]
    fn labels(
        source: &Source,
        image: PathBuf,
        name: String,
        colors: &Bound<PyAny>,
        properties: &Bound<PyAny>,
        keywords: &Bound<PyDict>,
    ) -> PyResult<Self> {
        let display = label_display(colors, properties)?;
        Ok(Self(zarramid::Job::labels(source.0.clone(), image, name, display, options(keywords)?)))
    }

    #[staticmethod]
    fn array(source: &Source, path: PathBuf, zarr_format: i64, keywords: &Bound<PyDict>) -> PyResult<Self> {
        let format = ZarrFormat::try_from(zarr_format).map_err(raise)?;
        Ok(Self(zarramid::Job::array(source.0.clone(), path, format, options(keywords)?)))
    }

    #[staticmethod]
    fn pyramid(image: PathBuf, keywords: &Bound<PyDict>) -> PyResult<Self> {
        Ok(Self(zarramid::Job::pyramid(image, options(keywords)?)))
    }

    /// Does the job, and returns the path of what was written.
    fn run(
        &self,
        py: Python,
        draw: Option<Py<PyAny>>,
        callback: Option<Py<PyAny>>,
        warn: Py<PyAny>,
    ) -> PyResult<PathBuf> {
        let mut monitor = Monitor::new(draw, callback, warn);
        Ok(engine(py, || self.0.run(&mut monitor))?.path)
    }
}

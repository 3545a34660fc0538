//! The engine's jobs.

use std::path::PathBuf;

use pyo3::{prelude::*, types::PyDict};
use zarramid::ZarrFormat;
use zarramid::graph::{Lengths, Schedule};

use crate::errors::{engine, raise};
use crate::graph::Spread;
use crate::monitor::Monitor;
use crate::options::{label_display, options};
use crate::source::Source;

/// Something to write.
#[pyclass(frozen, module = "zarramid._core")]
pub struct Job(pub zarramid::Job<'static>);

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
    #[allow(clippy::too_many_arguments)]
    fn labels(
        source: &Source,
        image: PathBuf,
        name: String,
        colors: &Bound<PyAny>,
        properties: &Bound<PyAny>,
        keywords: &Bound<PyDict>,
        is_bound: bool,
        pending: Option<&Spread>,
    ) -> PyResult<Self> {
        let display = label_display(colors, properties)?;
        let job = zarramid::Job::labels(source.0.clone(), image, name, display, options(keywords)?);
        Ok(Self(match pending {
            _ if !is_bound => job.unbound(),
            Some(image) => job.along_with(&image.0).map_err(raise)?,
            None => job,
        }))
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

    #[getter]
    fn path(&self) -> PyResult<PathBuf> {
        self.0.path().map_err(raise)
    }

    /// Does the job, and returns the path of what was written.
    fn run(&self, py: Python, monitor: &mut Monitor) -> PyResult<PathBuf> {
        Ok(engine(py, || self.0.run(monitor))?.path)
    }

    /// Plans the job as tasks that run "here", "elsewhere" or "later"; `None` if it is finished.
    fn spread(
        &self,
        py: Python,
        lengths: Vec<Option<Lengths>>,
        schedule: &str,
        monitor: &mut Monitor,
    ) -> PyResult<Option<Spread>> {
        let schedule = match schedule {
            "here" => Schedule::Here,
            "later" => Schedule::Later,
            _ => Schedule::Elsewhere,
        };
        Ok(engine(py, || self.0.spread(&lengths, schedule, monitor))?.map(Spread))
    }
}

/// Returns the absolute path of the file.
#[pyfunction]
pub fn pack(
    py: Python,
    store: PathBuf,
    file: PathBuf,
    overwrite: bool,
    monitor: &mut Monitor,
) -> PyResult<PathBuf> {
    Ok(engine(py, || zarramid::pack(store, file, overwrite, monitor))?.path)
}

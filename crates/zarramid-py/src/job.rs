//! Jobs, and the function that packs a store.

use pyo3::{prelude::*, types::PyDict};
use zarramid::ZarrFormat;
use zarramid::distributed::{BlockLengths, Schedule};

use crate::address::Address;
use crate::distributed::DistributedJob;
use crate::errors::{call_engine, to_py_err};
use crate::monitor::Monitor;
use crate::options::{label_display, options};
use crate::source::Source;

/// A write of an image, a label image, an array or a pyramid.
#[pyclass(frozen, module = "zarramid._core")]
pub struct Job(pub zarramid::Job<'static>);

#[pymethods]
impl Job {
    #[staticmethod]
    fn image(
        py: Python,
        source: &Source,
        path: &Address,
        labels: Vec<(String, PyRef<Source>)>,
        keywords: &Bound<PyDict>,
    ) -> PyResult<Self> {
        let labels = labels.into_iter().map(|(name, source)| (name, source.0.clone())).collect();
        let options = options(keywords)?;
        call_engine(py, || zarramid::Job::copy(source.0.clone(), labels, &path.0, options)).map(Self)
    }

    #[staticmethod]
    #[allow(clippy::too_many_arguments)]
    fn labels(
        py: Python,
        source: &Source,
        image: &Address,
        name: String,
        colors: &Bound<PyAny>,
        properties: &Bound<PyAny>,
        keywords: &Bound<PyDict>,
        is_bound: bool,
        pending: Option<&DistributedJob>,
    ) -> PyResult<Self> {
        let display = label_display(colors, properties)?;
        let make = if is_bound { zarramid::Job::labels } else { zarramid::Job::standalone_labels };
        let job = make(source.0.clone(), &image.0, name, display, options(keywords)?);
        Ok(Self(match pending.filter(|_| is_bound) {
            Some(image) => call_engine(py, || job.along_with(&image.0))?,
            None => job,
        }))
    }

    #[staticmethod]
    fn array(source: &Source, path: &Address, zarr_format: i64, keywords: &Bound<PyDict>) -> PyResult<Self> {
        let format = ZarrFormat::try_from(zarr_format).map_err(to_py_err)?;
        Ok(Self(zarramid::Job::array(source.0.clone(), &path.0, format, options(keywords)?)))
    }

    #[staticmethod]
    fn pyramid(image: &Address, keywords: &Bound<PyDict>) -> PyResult<Self> {
        Ok(Self(zarramid::Job::pyramid(&image.0, options(keywords)?)))
    }

    #[getter]
    fn address(&self) -> PyResult<Address> {
        self.0.address().map(Address).map_err(to_py_err)
    }

    #[getter]
    fn carried_labels(&self) -> Vec<Address> {
        self.0.carried_labels().into_iter().map(Address).collect()
    }

    #[getter]
    fn label_names(&self) -> Vec<&str> {
        self.0.label_names()
    }

    fn run(&self, py: Python, monitor: &mut Monitor) -> PyResult<()> {
        call_engine(py, || self.0.run(monitor)).map(drop)
    }

    /// Plans the job as tasks that run "here", "elsewhere" or "later". Returns `None` if it is finished.
    fn distribute(
        &self,
        py: Python,
        lengths: Vec<Option<BlockLengths>>,
        schedule: &str,
        monitor: &mut Monitor,
    ) -> PyResult<Option<DistributedJob>> {
        let schedule = match schedule {
            "here" => Schedule::Here,
            "later" => Schedule::Later,
            _ => Schedule::Elsewhere,
        };
        Ok(call_engine(py, || self.0.distribute(&lengths, schedule, monitor))?.map(DistributedJob))
    }
}

#[pyfunction]
pub fn pack(
    py: Python,
    store: &Address,
    file: &Address,
    overwrite: bool,
    monitor: &mut Monitor,
) -> PyResult<()> {
    call_engine(py, || zarramid::pack(&store.0, &file.0, overwrite, monitor)).map(drop)
}

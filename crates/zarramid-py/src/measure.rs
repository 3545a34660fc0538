//! Measuring objects, here or on a dask scheduler.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyByteArray, PyDict};
use zarramid::distributed::{MeasureScheduler, MeasureTask, deserialize, serialize};
use zarramid::{Error, MeasureJob, ObjectFunction, View};

use crate::address::Address;
use crate::errors::call_engine;
use crate::monitor::Monitor;
use crate::ndarray::NdArray;
use crate::options::options;
use crate::plate::wells;
use crate::segment::GivenChannel;
use crate::table::Table;

/// Wraps a `zarramid._workflows.measure.ObjectCaller`.
#[derive(FromPyObject)]
pub struct PyObjectFunction(Py<PyAny>);

impl ObjectFunction for PyObjectFunction {
    fn call(
        &self,
        id: i128,
        mask: &View,
        pixels: &View,
        deliver: &mut dyn FnMut(&View) -> zarramid::Result<()>,
    ) -> zarramid::Result<()> {
        let call = |py: Python| {
            let [own_mask, own_pixels] =
                [mask, pixels].map(|view| PyByteArray::new(py, view.as_bytes().unwrap_or_default()));
            self.0.call1(py, (id, own_mask, own_pixels, pixels.dtype().name(), pixels.shape()))?.extract(py)
        };
        let result: NdArray = Python::attach(call).map_err(Error::external)?;
        deliver(&result.view()?)
    }
}

fn borrowed(extra: &[(String, PyObjectFunction)]) -> Vec<(String, &dyn ObjectFunction)> {
    extra.iter().map(|(name, function)| (name.clone(), function as _)).collect()
}

/// Wraps a function that takes each task with its size, and returns their results.
struct PyMeasureScheduler(Py<PyAny>);

impl MeasureScheduler for PyMeasureScheduler {
    fn run(&self, tasks: Vec<MeasureTask>) -> zarramid::Result<Vec<Vec<u8>>> {
        let tasks = Vec::from_iter(tasks.into_iter().map(|task| (serialize(&task), task.bytes())));
        let results: Vec<PyBackedBytes> =
            Python::attach(|py| self.0.call1(py, (tasks,))?.extract(py)).map_err(Error::external)?;
        Ok(results.into_iter().map(|result| result.to_vec()).collect())
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct MeasureSettings {
    labels: String,
    channels: Option<GivenChannel>,
    wells: Option<Vec<String>>,
    extra: Vec<(String, PyObjectFunction)>,
    table: Option<String>,
    scheduler: Option<Py<PyAny>>,
}

#[pyfunction]
pub fn measure(
    py: Python,
    path: &Address,
    given: MeasureSettings,
    keywords: &Bound<PyDict>,
    monitor: &mut Monitor,
) -> PyResult<Table> {
    let (mut request, options) = (MeasureJob::new(given.labels), options(keywords)?);
    let scheduler = given.scheduler.map(PyMeasureScheduler);
    (request.channels, request.table) = (given.channels.map(Into::into), given.table);
    (request.overwrite, request.limits) = (options.write.overwrite, options.limits);
    request.wells = given.wells.as_deref().map(wells).transpose()?;
    (request.extra, request.scheduler) = (borrowed(&given.extra), scheduler.as_ref().map(|it| it as _));
    call_engine(py, || request.run(&path.0, monitor)).map(Table)
}

#[pyfunction]
pub fn run_measure_task(py: Python, task: &str, extra: Vec<(String, PyObjectFunction)>) -> PyResult<Vec<u8>> {
    call_engine(py, || deserialize::<MeasureTask>(task)?.run(&borrowed(&extra)))
}

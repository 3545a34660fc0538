//! The tasks that compute lazy sources, as objects that dask can hold.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyType};
use zarramid::distributed::{self, PipelineTask, PipelineTasks};

use crate::errors::call_engine;
use crate::ndarray::NdArray;
use crate::options::options;
use crate::source::{Source, unwrapped};
use crate::values::{Spans, region, spans};

/// A task's work, the parcels that it needs, the number that it returns, and any block of an external source.
type Task = (String, Vec<(usize, usize)>, usize, Option<(usize, Spans)>);

#[pyclass(frozen, module = "zarramid._core")]
pub struct Pipeline(PipelineTasks<'static>);

#[pymethods]
impl Pipeline {
    /// `keywords` may have `memory` and `temp_dir`. Without any, parcels never go to disk.
    #[new]
    fn new(py: Python, sources: Vec<PyRef<Source>>, keywords: Option<&Bound<PyDict>>) -> PyResult<Self> {
        let (sources, options) = (unwrapped(&sources), keywords.map(options).transpose()?);
        let temp_dir = options.as_ref().and_then(|it| it.write.temp_dir.as_deref()).map(Into::into);
        call_engine(py, || PipelineTasks::new(sources, options.map(|it| it.limits), temp_dir.as_ref()))
            .map(Self)
    }

    fn plan(
        &self,
        py: Python,
        reads: Vec<(usize, Spans)>,
        external: Vec<PyRef<Source>>,
    ) -> PyResult<Vec<Task>> {
        let (reads, external) =
            (reads.into_iter().map(|(root, at)| (root, region(at))).collect(), unwrapped(&external));
        let fields = |task: PipelineTask| {
            (task.work, task.needs, task.parcels, task.block.map(|(number, at)| (number, spans(&at))))
        };
        call_engine(py, || Ok(self.0.plan(reads, &external).into_iter().map(fields).collect()))
    }

    fn run(
        &self,
        py: Python,
        work: &str,
        parcels: Vec<PyRef<Parcel>>,
        block: Option<(Spans, NdArray)>,
    ) -> PyResult<Vec<Parcel>> {
        let parcels = Vec::from_iter(parcels.iter().map(|parcel| &parcel.0));
        let made = call_engine(py, || match &block {
            Some((at, pixels)) => self.0.run(work, &parcels, Some((&region(at.clone()), &pixels.view()?))),
            None => self.0.run(work, &parcels, None),
        })?;
        Ok(made.into_iter().map(Parcel).collect())
    }

    fn read(&self, py: Python, work: &str, parcels: Vec<PyRef<Parcel>>, mut out: NdArray) -> PyResult<()> {
        let (parcels, out) = (Vec::from_iter(parcels.iter().map(|parcel| &parcel.0)), out.bytes_mut()?);
        call_engine(py, || self.0.read(work, &parcels, out))
    }
}

#[pyclass(frozen, module = "zarramid._core")]
pub struct Parcel(distributed::Parcel);

#[pymethods]
impl Parcel {
    #[new]
    fn unpack(py: Python, packed: &[u8]) -> PyResult<Self> {
        call_engine(py, || distributed::Parcel::from_bytes(packed)).map(Self)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyType>, (Bound<'py, PyBytes>,))> {
        Ok((py.get_type::<Self>(), (PyBytes::new(py, &call_engine(py, || self.0.to_bytes())?),)))
    }

    /// Dask uses this size to place tasks and to decide what to spill.
    fn __sizeof__(&self) -> usize {
        self.0.size()
    }
}

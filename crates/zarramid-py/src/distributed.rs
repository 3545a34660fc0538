//! The parts of the distributed driver, as objects that dask can hold and pickle.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyType};
use zarramid::distributed::{self, TaskId, deserialize, serialize};

use crate::address::Address;
use crate::errors::{call_engine, to_py_err};
use crate::monitor::Monitor;
use crate::ndarray::NdArray;
use crate::values::{Spans, spans};

/// The result of `__reduce__`: a class, and the one argument of its constructor.
type Reduced<'py, T> = (Bound<'py, PyType>, (T,));
fn block_spans(block: Option<distributed::Block>) -> Spans {
    block.map(|block| spans(&block.region)).unwrap_or_default()
}

#[pyclass(frozen, weakref, module = "zarramid._core")]
pub struct DistributedJob(pub distributed::DistributedJob);

#[pymethods]
impl DistributedJob {
    #[new]
    fn unpack(packed: &str) -> PyResult<Self> {
        deserialize(packed).map(Self).map_err(to_py_err)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> Reduced<'py, String> {
        (py.get_type::<Self>(), (serialize(&self.0),))
    }

    #[getter]
    fn address(&self) -> Address {
        Address(self.0.address())
    }

    fn is_replacing(&self, py: Python) -> PyResult<bool> {
        call_engine(py, || self.0.is_replacing())
    }

    fn tasks(&self, py: Python) -> PyResult<Tasks> {
        call_engine(py, || Ok(Tasks(self.0.tasks().into_iter())))
    }

    fn begin(&self, py: Python) -> PyResult<Worker> {
        call_engine(py, || self.0.begin()).map(Worker)
    }

    fn progress(&self, py: Python) -> PyResult<(u64, u64)> {
        call_engine(py, || self.0.progress())
    }

    fn finish(&self, py: Python, outcome: &str) -> PyResult<()> {
        call_engine(py, || self.0.finish(deserialize(outcome)?, &mut Monitor::default())).map(drop)
    }

    fn abandon(&self, py: Python) -> PyResult<bool> {
        call_engine(py, || self.0.abandon())
    }
}

/// Yields each task's id, its block's index and spans, its receivers, and its place in the preferred order.
#[pyclass(module = "zarramid._core")]
pub struct Tasks(std::vec::IntoIter<distributed::Task>);

#[pymethods]
impl Tasks {
    fn __iter__(this: PyRef<Self>) -> PyRef<Self> {
        this
    }

    #[allow(clippy::type_complexity)]
    fn __next__(&mut self) -> Option<(TaskId, Option<(Vec<usize>, Spans)>, Vec<TaskId>, Option<f64>)> {
        let task = self.0.next()?;
        Some((task.id, task.block.map(|block| (block.index, spans(&block.region))), task.receivers, task.due))
    }
}

#[pyclass(frozen, module = "zarramid._core")]
pub struct BlockTasks(distributed::BlockTasks);

#[pymethods]
impl BlockTasks {
    #[new]
    fn of(py: Python, worker: &Worker) -> PyResult<Self> {
        call_engine(py, || Ok(Self(distributed::BlockTasks::new(worker.0.clone()))))
    }

    #[getter]
    fn count(&self) -> usize {
        self.0.count()
    }

    /// Returns the number of the block's source, and the block's index unless it is read back.
    fn block(&self, number: usize) -> (usize, Option<Vec<usize>>) {
        let (source, block) = self.0.block(number);
        (source, block.map(|block| block.index))
    }

    fn spans(&self, number: usize) -> Spans {
        block_spans(self.0.block(number).1)
    }

    fn store(&self, py: Python, number: usize, block: Option<NdArray>) -> PyResult<()> {
        call_engine(py, || self.0.store(number, block.as_ref().map(NdArray::view).transpose()?))
    }

    fn conclude(&self, py: Python) -> PyResult<String> {
        call_engine(py, || Ok(serialize(&self.0.conclude())))
    }
}

#[pyclass(frozen, module = "zarramid._core")]
pub struct Worker(Arc<distributed::Worker>);

#[pymethods]
impl Worker {
    #[new]
    fn unpack(packed: &str) -> PyResult<Self> {
        deserialize(packed).map(Self).map_err(to_py_err)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> Reduced<'py, String> {
        (py.get_type::<Self>(), (serialize(&self.0),))
    }

    fn run(
        &self,
        py: Python,
        id: TaskId,
        receivers: Vec<TaskId>,
        block: Option<NdArray>,
        fragments: Vec<PyRef<Fragment>>,
    ) -> PyResult<Vec<Fragment>> {
        let fragments = borrowed(&fragments);
        let run = || self.0.run(id, &receivers, block.as_ref().map(NdArray::view).transpose()?, &fragments);
        Ok(call_engine(py, run)?.into_iter().map(Fragment).collect())
    }

    fn spans(&self, id: TaskId) -> Spans {
        block_spans(self.0.block(id))
    }

    fn confirm(&self, py: Python, id: TaskId, block: NdArray) -> PyResult<()> {
        call_engine(py, || self.0.confirm(id, &block.view()?))
    }

    fn conclude(&self, py: Python, sum: &Fragment) -> PyResult<String> {
        call_engine(py, || Ok(serialize(&self.0.conclude(&sum.0))))
    }
}

#[pyclass(frozen, module = "zarramid._core")]
pub struct Fragment(distributed::Fragment);

fn borrowed<'a>(fragments: &'a [PyRef<Fragment>]) -> Vec<&'a distributed::Fragment> {
    fragments.iter().map(|fragment| &fragment.0).collect()
}

#[pymethods]
impl Fragment {
    #[new]
    fn unpack(py: Python, packed: &[u8]) -> PyResult<Self> {
        call_engine(py, || distributed::Fragment::from_bytes(packed)).map(Self)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> Reduced<'py, Bound<'py, PyBytes>> {
        (py.get_type::<Self>(), (PyBytes::new(py, &py.detach(|| self.0.to_bytes())),))
    }

    /// Dask uses this size to place tasks and to decide what to spill.
    fn __sizeof__(&self) -> usize {
        self.0.size()
    }

    #[staticmethod]
    fn sum(fragments: Vec<PyRef<Fragment>>) -> Self {
        Self(distributed::Fragment::sum(&borrowed(&fragments)))
    }
}

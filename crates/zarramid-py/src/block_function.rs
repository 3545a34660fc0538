//! Running a Python function on blocks, for `map_blocks` and `segment`.

use std::sync::Arc;

use pyo3::prelude::*;
use zarramid::distributed::{deserialize, serialize};
use zarramid::{BlockFunction, BlockLayout, BlockPosition, Error, Mapped, Source as _, View};

use crate::address::Address;
use crate::block_buffers::copies;
use crate::errors::{call_engine, to_py_err};
use crate::ndarray::NdArray;
use crate::options::{integer, per_axis, with_option_name};
use crate::source::{Source, unwrapped};
use crate::values::{dtype, spans};

/// The limit on the calls of one function, in all steps and images that use it.
#[pyclass(frozen, module = "zarramid._core")]
pub struct CallLimit(zarramid::CallLimit);

#[pymethods]
impl CallLimit {
    #[new]
    fn new(concurrency: Option<i64>) -> PyResult<Self> {
        zarramid::CallLimit::new(concurrency).map(Self).map_err(to_py_err)
    }
}

/// Wraps a `zarramid._ops.block_function.BlockCaller`.
pub struct PyBlockFunction {
    caller: Py<PyAny>,
    limit: Py<CallLimit>,
}

impl<'py> FromPyObject<'_, 'py> for PyBlockFunction {
    type Error = PyErr;

    fn extract(caller: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(Self { limit: caller.getattr("limit")?.extract()?, caller: caller.to_owned().unbind() })
    }
}

impl BlockFunction for PyBlockFunction {
    fn call(
        &self,
        position: &BlockPosition,
        pixels: &View,
        deliver: &mut dyn FnMut(&View) -> zarramid::Result<()>,
    ) -> zarramid::Result<()> {
        self.call_on_several(position, std::slice::from_ref(pixels), deliver)
    }

    fn call_on_several(
        &self,
        position: &BlockPosition,
        pixels: &[View],
        deliver: &mut dyn FnMut(&View) -> zarramid::Result<()>,
    ) -> zarramid::Result<()> {
        let place = (position.number, &position.name, spans(&position.region), spans(&position.outer));
        let call = |py: Python| {
            let bytes =
                Vec::from_iter(pixels.iter().map(|block| block.as_bytes().expect("a block is in C order")));
            let blocks = copies(py, &bytes)?.into_iter().zip(pixels.iter().map(|block| block.dtype().name()));
            self.caller.call1(py, (Vec::from_iter(blocks), place))?.extract(py)
        };
        let result: NdArray = self.limit.get().0.run(|| Python::attach(call).map_err(Error::external))?;
        deliver(&result.view()?)
    }
}

pub fn lengths(option: &str, given: &Bound<PyAny>) -> PyResult<zarramid::PerAxis<i64>> {
    per_axis(given, integer).map_err(|error| with_option_name(option, given, error))
}

pub fn blocks(given: &Bound<PyAny>, image: Option<&Address>) -> PyResult<Option<BlockLayout>> {
    Ok(Some(match (given.extract::<String>(), image) {
        _ if given.is_none() => return Ok(None),
        (Ok(table), Some(image)) => BlockLayout::Table(image.0.clone(), table),
        _ => BlockLayout::Shape(lengths("blocks", given)?),
    }))
}

#[pyclass(frozen, module = "zarramid._core")]
pub struct Tiling(zarramid::Tiling);

#[pymethods]
impl Tiling {
    #[new]
    fn unpack(packed: &str) -> PyResult<Self> {
        deserialize(packed).map(Self).map_err(to_py_err)
    }

    fn __getnewargs__(&self) -> (String,) {
        (serialize(&self.0),)
    }

    /// If `shape_or_table` names an ROI table, that table is read from `image`.
    #[staticmethod]
    fn of(
        py: Python,
        source: &Source,
        shape_or_table: &Bound<PyAny>,
        image: Option<&Address>,
        halo: &Bound<PyAny>,
    ) -> PyResult<Self> {
        let (blocks, halo) = (blocks(shape_or_table, image)?, lengths("halo", halo)?);
        call_engine(py, || zarramid::Tiling::new(source.0.info(), blocks.as_ref(), &halo)).map(Self)
    }

    fn lengths(&self) -> Option<Vec<Vec<usize>>> {
        self.0.lengths()
    }

    fn map(
        &self,
        py: Python,
        caller: PyBlockFunction,
        sources: Vec<PyRef<Source>>,
        typestr: Option<&str>,
    ) -> PyResult<Source> {
        let (dtype, sources) = (typestr.map(dtype).transpose()?, unwrapped(&sources));
        let mapped =
            call_engine(py, || Mapped::of_several(Arc::new(caller), sources, self.0.clone(), dtype, None))?;
        Ok(Source(Arc::new(mapped)))
    }
}

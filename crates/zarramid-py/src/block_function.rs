//! Running a Python function on blocks, for `map_blocks` and `segment`.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyDict};
use zarramid::distributed::{deserialize, serialize};
use zarramid::{
    BlockFunction, BlockLayout, BlockPosition, ChannelChoice, Error, Image, Mapped, Plate, Segmentation,
    Source as _, View, segment_plate,
};

use crate::address::Address;
use crate::errors::{call_engine, to_py_err};
use crate::monitor::Monitor;
use crate::ndarray::NdArray;
use crate::options::{integer, options, per_axis, with_option_name};
use crate::plate::wells;
use crate::source::Source;
use crate::values::{dtype, spans};

/// Wraps a `zarramid._ops.block_function.BlockCaller`.
struct PyBlockFunction(Py<PyAny>);

impl BlockFunction for PyBlockFunction {
    fn call(
        &self,
        position: &BlockPosition,
        pixels: &View,
        deliver: &mut dyn FnMut(&View) -> zarramid::Result<()>,
    ) -> zarramid::Result<()> {
        let place = (position.number, &position.name, spans(&position.region), spans(&position.outer));
        let call = |py: Python| {
            let bytes = PyByteArray::new(py, pixels.as_bytes().expect("a block is in C order"));
            self.0.call1(py, (bytes, pixels.dtype().name(), pixels.shape(), place))?.extract(py)
        };
        let result: NdArray = Python::attach(call).map_err(Error::external)?;
        deliver(&result.view()?)
    }
}

fn lengths(option: &str, given: &Bound<PyAny>) -> PyResult<zarramid::PerAxis<i64>> {
    per_axis(given, integer).map_err(|error| with_option_name(option, given, error))
}

fn blocks(given: &Bound<PyAny>, image: Option<&Address>) -> PyResult<Option<BlockLayout>> {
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
        caller: Py<PyAny>,
        source: &Source,
        typestr: Option<&str>,
        concurrency: Option<i64>,
    ) -> PyResult<Source> {
        let dtype = typestr.map(dtype).transpose()?;
        let mapped = Mapped::new(
            Arc::new(PyBlockFunction(caller)),
            source.0.clone(),
            self.0.clone(),
            dtype,
            concurrency,
        );
        Ok(Source(Arc::new(mapped.map_err(to_py_err)?)))
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Settings<'py> {
    wells: Option<Vec<String>>,
    channel: Bound<'py, PyAny>,
    level: usize,
    blocks: Bound<'py, PyAny>,
    halo: Bound<'py, PyAny>,
    stitch: Option<bool>,
    typestr: String,
    concurrency: Option<i64>,
}

/// Segments the image or plate at `path`, and returns whether it was a plate.
#[pyfunction]
pub fn segment(
    py: Python,
    caller: Py<PyAny>,
    path: &Address,
    name: &str,
    given: Settings,
    keywords: &Bound<PyDict>,
    monitor: &mut Monitor,
) -> PyResult<bool> {
    let (mut settings, options) = (Segmentation::default(), options(keywords)?);
    settings.channel = match given.channel.extract() {
        Ok(name) => Some(ChannelChoice::Name(name)),
        Err(_) => given.channel.extract::<Option<usize>>()?.map(ChannelChoice::Number),
    };
    (settings.level, settings.stitch) = (given.level, given.stitch);
    settings.blocks = blocks(&given.blocks, Some(path))?;
    settings.halo = (!given.halo.is_none()).then(|| lengths("halo", &given.halo)).transpose()?;
    (settings.dtype, settings.concurrency) = (dtype(&given.typestr)?, given.concurrency);
    let (function, wells) = (&PyBlockFunction(caller), given.wells.as_deref().map(wells).transpose()?);
    let run = || match Plate::find_wells(&path.0, wells.as_deref())? {
        Some(plate) => segment_plate(function, &plate, name, &settings, options, monitor).map(|_| true),
        None => zarramid::segment(function, &Image::open(&path.0, None)?, name, &settings, options, monitor)
            .map(|_| false),
    };
    call_engine(py, run)
}

//! Wraps Python objects as sources for the engine.

use std::sync::Arc;

use pyo3::call::PyCallArgs;
use pyo3::prelude::*;
use serde_json::json;
use zarramid::{
    Axis, AxisName, CallLimit, Channel, Error, InMemory, Reader, Receiver, Region, Source as _, SourceInfo,
};

use crate::address::Address;
use crate::errors::{call_engine, to_py_err};
use crate::handles::{Array, ChannelFields, channel_fields};
use crate::monitor::Monitor;
use crate::ndarray::NdArray;
use crate::options::{json_object, scalar};
use crate::options::{per_axis, with_option_name};
use crate::values::{Spans, dtype, region, spans};

/// Pixels to write.
#[pyclass(frozen, module = "zarramid._core")]
pub struct Source(pub Arc<dyn zarramid::Source>);

pub fn unwrapped(sources: &[PyRef<Source>]) -> Vec<Arc<dyn zarramid::Source>> {
    sources.iter().map(|source| source.0.clone()).collect()
}

/// Calls a Python function that returns a [`Source`].
pub fn call_for_source(
    function: &Py<PyAny>,
    arguments: impl for<'py> PyCallArgs<'py>,
) -> zarramid::Result<Arc<dyn zarramid::Source>> {
    Python::attach(|py| {
        PyResult::Ok(function.call1(py, arguments)?.cast_bound::<Source>(py)?.get().0.clone())
    })
    .map_err(Error::external)
}

#[pymethods]
impl Source {
    #[staticmethod]
    fn from_path(py: Python, path: &Address, series: Option<usize>, lenient: bool) -> PyResult<Self> {
        call_engine(py, || zarramid::open_source(&path.0, zarramid::SourceOptions { series, lenient }))
            .map(Self)
    }

    #[staticmethod]
    fn from_numpy(array: NdArray) -> PyResult<Self> {
        let info = InMemory::new(array.view().map_err(to_py_err)?).info().clone();
        Ok(Self(Arc::new(NumpySource { array, info })))
    }

    /// `read` takes a start and a stop for each axis, and returns a numpy array. Up to `concurrency` calls run at once.
    #[staticmethod]
    fn from_function(read: Py<PyAny>, traits: ArrayInfo, concurrency: Option<i64>) -> PyResult<Self> {
        let limit = CallLimit::new(concurrency).map_err(to_py_err)?;
        Ok(Self(Arc::new(FunctionSource { read, limit, info: traits.into_info()? })))
    }

    /// Returns the tiles at each path.
    #[staticmethod]
    fn tiles_at(py: Python, paths: Vec<PyRef<Address>>, lenient: bool) -> PyResult<Vec<Vec<Self>>> {
        let paths = Vec::from_iter(paths.iter().map(|path| path.0.clone()));
        let tiles = call_engine(py, || zarramid::open_tiles(&paths, lenient))?;
        Ok(tiles.into_iter().map(|own| own.into_iter().map(Self).collect()).collect())
    }

    #[staticmethod]
    fn fused(
        py: Python,
        tiles: Vec<PyRef<Self>>,
        translations: Option<Vec<Bound<PyAny>>>,
        blend: &str,
        fill_value: Option<Bound<PyAny>>,
    ) -> PyResult<Self> {
        let tiles = unwrapped(&tiles);
        let parse = |given| {
            per_axis(given, |value| value.extract())
                .map_err(|error| with_option_name("translations", given, error))
        };
        let translations = translations
            .as_ref()
            .map(|all| all.iter().map(parse).collect::<PyResult<Vec<_>>>())
            .transpose()?;
        let fill_value = fill_value.as_ref().map(scalar).transpose()?;
        let fuse = || {
            zarramid::Fused::new(tiles, translations.as_deref(), blend.parse()?)?.with_fill_value(fill_value)
        };
        Ok(Self(Arc::new(call_engine(py, fuse)?)))
    }

    #[getter]
    fn channels(&self) -> Vec<ChannelFields<'_>> {
        channel_fields(&self.0.info().description)
    }

    #[getter]
    fn stored_image(&self) -> Option<Address> {
        self.0.info().stored_image().map(Address)
    }

    fn html(&self, py: Python, steps: Vec<String>) -> PyResult<String> {
        call_engine(py, || zarramid::lazy_html(self.0.clone(), &steps, &mut Monitor::default()))
    }

    /// Wraps the source in an `Array`, so that it can be sliced.
    fn array(&self) -> Array {
        Array(self.0.clone().into())
    }
}

struct NumpySource {
    array: NdArray,
    info: SourceInfo,
}

impl zarramid::Source for NumpySource {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(self)
    }
}

impl Reader for &NumpySource {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> zarramid::Result<()> {
        (&self.array.view()?).read(region, receive)
    }
}

struct FunctionSource {
    read: Py<PyAny>,
    limit: CallLimit,
    info: SourceInfo,
}

impl zarramid::Source for FunctionSource {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(self)
    }
}

impl Reader for &FunctionSource {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> zarramid::Result<()> {
        let read = |py: Python| self.read.call1(py, (spans(region),))?.extract(py);
        let array: NdArray = self.limit.run(|| Python::attach(read).map_err(Error::external))?;
        receive(region, &array.view()?)
    }
}

/// Mirrors `zarramid._formats.array_info.ArrayInfo`.
#[derive(FromPyObject)]
struct ArrayInfo<'py> {
    origin: String,
    shape: Vec<usize>,
    typestr: String,
    chunks: Option<Vec<usize>>,
    blocks: Option<Vec<Spans>>,
    fill_value: Option<Bound<'py, PyAny>>,
    name: Option<String>,
    dimensions: Vec<String>,
    axes: Vec<(String, f64, f64, Option<String>)>,
    channels: Vec<String>,
    attrs: Bound<'py, PyAny>,
    is_computed: bool,
    notices: Vec<String>,
}

impl ArrayInfo<'_> {
    fn into_info(self) -> PyResult<SourceInfo> {
        let dtype = dtype(&self.typestr)?;
        let mut info = SourceInfo::new(self.origin, &self.shape, dtype);
        (info.reads_whole, info.notices, info.description.name) = (true, self.notices, self.name);
        (info.is_computed, info.description.attrs) = (self.is_computed, json_object(&self.attrs)?);
        info.fill_value = self.fill_value.as_ref().map(scalar).transpose()?;
        info.dimension_names =
            Some(self.dimensions).filter(|names| !names.is_empty() && names.len() == self.shape.len());
        info.reads = self.blocks.map(|blocks| blocks.into_iter().map(|spans| vec![region(spans)]).collect());
        match self.chunks {
            Some(chunks) => {
                info.reader_memory =
                    chunks.iter().fold(dtype.size(), |bytes, &length| bytes.saturating_mul(length));
                info.block = chunks;
            }
            // Without known chunks, assume that whole rows and planes are cheapest to read.
            None => {
                let (rank, long_axes) =
                    (self.shape.len(), self.shape.iter().filter(|&&length| length > 1).count());
                let first = rank - long_axes.saturating_sub(1).min(2);
                info.efficient_read[first..].copy_from_slice(&self.shape[first..]);
            }
        }
        for (name, scale, translation, unit) in self.axes {
            let mut axis = Axis { scale, translation, ..name.parse::<AxisName>().map_err(to_py_err)?.into() };
            if let Some(unit) = unit.filter(|unit| axis.set_unit(unit).is_err()) {
                info.notices.push(format!(
                    "{}: the unit {unit:?} of {name} is not an OME-NGFF unit, so it is kept only in the \
                     attribute \"coordinates\". Set units",
                    info.origin
                ));
                info.description.attrs.entry("coordinates").or_insert(json!({}))[&name]["units"] =
                    unit.into();
            }
            info.description.axes.push(axis);
        }
        info.description.channels = self
            .channels
            .into_iter()
            .map(|name| Channel { name: Some(name), ..Channel::default() })
            .collect();
        Ok(info)
    }
}

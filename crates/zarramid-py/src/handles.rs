//! Stored arrays and images.

use std::sync::Arc;

use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use serde_json::Value;
use zarramid::{ChunkCache, Scalar, Source as _, parse_memory};

use crate::address::Address;
use crate::errors::{call_engine, to_py_err};
use crate::monitor::Monitor;
use crate::ndarray::NdArray;
use crate::source::Source;
use crate::table::Table;
use crate::thumbnail::{Rgb, thumbnail};
use crate::values::{Spans, number, slices, spans};

#[pyclass(frozen, module = "zarramid._core")]
pub struct Cache {
    cache: ChunkCache,
    #[pyo3(get)]
    size: usize,
}

#[pymethods]
impl Cache {
    #[new]
    fn shared(size: &Bound<PyAny>) -> PyResult<Self> {
        let text = size.str()?;
        let not_a_size = |_| {
            PyValueError::new_err(format!("cache can't be {text:?}. Give a size such as \"256MiB\", or 0"))
        };
        let size = parse_memory(text.to_str()?).map_err(not_a_size)?;
        Ok(Self { cache: ChunkCache::shared(size), size })
    }
}

#[pyclass(frozen, module = "zarramid._core")]
pub struct Array(pub zarramid::Array);

#[pymethods]
impl Array {
    #[new]
    fn open(py: Python, path: &Address) -> PyResult<Self> {
        call_engine(py, || zarramid::Array::open(&path.0)).map(Self)
    }

    #[getter]
    fn is_latest(&self, py: Python) -> bool {
        py.detach(|| self.0.is_latest())
    }

    #[getter]
    fn is_remote(&self) -> bool {
        self.0.is_remote()
    }

    #[getter]
    fn origin(&self) -> &str {
        &self.0.info().origin
    }

    #[getter]
    fn shape(&self) -> &[usize] {
        &self.0.info().shape
    }

    #[getter]
    fn dtype(&self) -> &str {
        self.0.info().dtype.name()
    }

    #[getter]
    fn chunks(&self) -> Vec<usize> {
        self.0.chunks()
    }

    #[getter]
    fn shards(&self) -> Option<&[usize]> {
        self.0.shards()
    }

    #[getter]
    fn fill_value(&self, py: Python) -> PyResult<Py<PyAny>> {
        number(py, self.0.info().fill_value.unwrap_or(Scalar::Int(0)))
    }

    /// Each axis's letter, scale, translation and unit.
    #[getter]
    fn axes(&self) -> Vec<(char, f64, f64, Option<&str>)> {
        let axes = self.0.info().description.axes.iter();
        axes.map(|axis| (axis.name.letter(), axis.scale, axis.translation, axis.unit.as_deref())).collect()
    }

    #[getter]
    fn attrs_json(&self) -> String {
        Value::from(self.0.attrs()).to_string()
    }

    fn with_cache(&self, cache: &Cache) -> Self {
        Self(self.0.clone().with_cache(cache.cache.clone()))
    }

    fn read_patches(
        &self,
        py: Python,
        corners: Vec<Vec<usize>>,
        shape: Vec<usize>,
        mut out: NdArray,
        threads: Option<usize>,
    ) -> PyResult<()> {
        let out = out.bytes_mut()?;
        call_engine(py, || self.0.read_patches(&corners, &shape, out, threads, &mut Monitor::default()))
    }

    /// Fills `out` with the pixels selected by a start, step and count per axis.
    fn read(
        &self,
        py: Python,
        places: Vec<[usize; 3]>,
        mut out: NdArray,
        threads: Option<usize>,
    ) -> PyResult<()> {
        let out = out.bytes_mut()?;
        call_engine(py, || self.0.read(&slices(places), out, threads, &mut Monitor::default()))
    }

    fn blocks_by_count(&self, count: usize) -> PyResult<Blocks> {
        self.0.blocks_by_count(count).map(Blocks).map_err(to_py_err)
    }

    fn blocks_by_shape(&self, shape: Vec<usize>) -> PyResult<Blocks> {
        self.0.blocks_by_shape(&shape).map(Blocks).map_err(to_py_err)
    }

    fn largest_block_shape(&self, bytes: usize) -> Vec<usize> {
        self.0.largest_block_shape(bytes)
    }

    fn content_token(&self, py: Python) -> PyResult<u64> {
        call_engine(py, || self.0.content_token())
    }

    fn overwrite_token(&self, py: Python) -> PyResult<u64> {
        call_engine(py, || self.0.overwrite_token())
    }

    fn source(&self) -> Source {
        Source(Arc::new(self.0.clone()))
    }
}

#[pyclass(frozen, module = "zarramid._core")]
pub struct Blocks(zarramid::Blocks);

#[pymethods]
impl Blocks {
    #[getter]
    fn count(&self) -> usize {
        self.0.len()
    }

    /// Returns the start and stop of a block on each axis.
    fn spans(&self, index: usize) -> PyResult<Spans> {
        let block = self.0.get(index).ok_or_else(|| PyIndexError::new_err(index))?;
        Ok(spans(&block))
    }
}

/// A channel's name, colour and window.
pub type ChannelFields<'a> = (Option<&'a str>, Option<String>, Option<(f64, f64)>);

pub fn channel_fields(description: &zarramid::Description) -> Vec<ChannelFields<'_>> {
    let channels = description.channels.iter();
    channels.map(|one| (one.name.as_deref(), one.color.map(|color| color.to_string()), one.window)).collect()
}

#[pyclass(frozen, module = "zarramid._core")]
pub struct Image(zarramid::Image);

#[pymethods]
impl Image {
    #[new]
    #[pyo3(signature = (path, series, lenient = false))]
    fn open(py: Python, path: &Address, series: Option<usize>, lenient: bool) -> PyResult<Self> {
        call_engine(py, || zarramid::Image::open(&path.0, zarramid::SourceOptions { series, lenient }))
            .map(Self)
    }

    #[getter]
    fn is_latest(&self, py: Python) -> bool {
        py.detach(|| self.0.is_latest())
    }

    #[getter]
    fn address(&self) -> Address {
        Address(self.0.address())
    }

    #[getter]
    fn name(&self) -> Option<&str> {
        self.0.description().name.as_deref()
    }

    #[getter]
    fn version(&self) -> Option<&str> {
        self.0.version()
    }

    #[getter]
    fn channels(&self) -> Vec<ChannelFields<'_>> {
        channel_fields(self.0.description())
    }

    #[getter]
    fn attrs_json(&self) -> String {
        Value::from(self.0.description().attrs.clone()).to_string()
    }

    #[getter]
    fn notices(&self) -> Vec<String> {
        self.0.info().notices.clone()
    }

    #[getter]
    fn levels(&self) -> Vec<Array> {
        self.0.levels().iter().cloned().map(Array).collect()
    }

    fn label_names(&self, py: Python) -> PyResult<Vec<String>> {
        call_engine(py, || self.0.label_names())
    }

    fn label(&self, py: Python, name: &str) -> PyResult<Self> {
        call_engine(py, || self.0.label(name)).map(Self)
    }

    fn table_names(&self, py: Python) -> PyResult<Vec<String>> {
        call_engine(py, || self.0.table_names())
    }

    fn table(&self, py: Python, name: &str) -> PyResult<Table> {
        call_engine(py, || self.0.table(name)).map(Table)
    }

    fn roi_table_names(&self, py: Python) -> PyResult<Vec<String>> {
        call_engine(py, || self.0.roi_table_names())
    }

    fn rois(&self, py: Python, table: &str) -> PyResult<Vec<(String, Spans)>> {
        Ok(call_engine(py, || self.0.rois(table))?
            .into_iter()
            .map(|roi| (roi.name, spans(&roi.region)))
            .collect())
    }

    fn html(&self, py: Python) -> PyResult<String> {
        call_engine(py, || self.0.to_html(&mut Monitor::default()))
    }

    fn thumbnail<'py>(&self, py: Python<'py>, size: Option<i64>, labels: bool) -> PyResult<Rgb<'py>> {
        thumbnail(py, size, labels, |options, monitor| self.0.thumbnail(options, monitor))
    }

    fn source(&self) -> Source {
        Source(Arc::new(self.0.clone()))
    }
}

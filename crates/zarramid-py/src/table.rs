//! Tables, and how numpy and Arrow get their columns.

use std::sync::Arc;

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, LargeStringArray, RecordBatch, RecordBatchIterator,
    UInt64Array,
};
use pyo3::exceptions::{PyKeyError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCapsule, PyList, PyString};
use zarramid::{ColumnValues, DType, TableFile};

use crate::address::Address;
use crate::errors::{call_engine, to_py_err};
use crate::ndarray::NdArray;

#[pyclass(frozen, module = "zarramid._core")]
pub struct Table(pub zarramid::Table);

#[derive(FromPyObject)]
enum GivenColumn<'py> {
    Text(Bound<'py, PyList>),
    /// Of bool, int64, uint64 or float64.
    Numbers(NdArray),
}

impl GivenColumn<'_> {
    fn into_values(self) -> PyResult<ColumnValues> {
        let array = match self {
            Self::Text(list) => {
                return Ok(ColumnValues::Text(
                    list.extract::<Vec<String>>()?.into_iter().map(Into::into).collect(),
                ));
            }
            Self::Numbers(array) => array,
        };
        let view = array.view().map_err(to_py_err)?;
        let bytes = view.as_bytes().ok_or_else(|| PyValueError::new_err("a column must be in C order"))?;
        let words = bytes.as_chunks().0.iter().copied();
        Ok(match view.dtype() {
            DType::Bool => ColumnValues::Bool(bytes.iter().map(|&byte| byte != 0).collect()),
            DType::Int64 => ColumnValues::Int(words.map(i64::from_le_bytes).collect()),
            DType::UInt64 => ColumnValues::UInt(words.map(u64::from_le_bytes).collect()),
            _ => ColumnValues::Float(words.map(f64::from_le_bytes).collect()),
        })
    }
}

#[pymethods]
impl Table {
    #[new]
    fn unpack(packed: &[u8]) -> PyResult<Self> {
        zarramid::Table::from_bytes(packed).map(Self).map_err(to_py_err)
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyBytes>,) {
        (PyBytes::new(py, &self.0.to_bytes()),)
    }

    #[staticmethod]
    fn of(columns: Vec<(String, GivenColumn)>) -> PyResult<Self> {
        let columns = columns.into_iter().map(|(name, given)| Ok((name, given.into_values()?)));
        zarramid::Table::new(columns.collect::<PyResult<_>>()?).map(Self).map_err(to_py_err)
    }

    #[staticmethod]
    fn read(py: Python, path: &Address) -> PyResult<Self> {
        call_engine(py, || zarramid::Table::read(&path.0)).map(Self)
    }

    #[getter]
    fn names(&self) -> Vec<&str> {
        self.0.columns().iter().map(|(name, _)| name.as_str()).collect()
    }

    #[getter]
    fn rows(&self) -> usize {
        self.0.rows()
    }

    /// Returns a list of text, or else the typestr and the address of numbers, which stay there as long as the table lives.
    fn column<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        let numbers = match self.0.column(name).ok_or_else(|| PyKeyError::new_err(name.to_owned()))? {
            ColumnValues::Bool(all) => ("|b1", all.as_ptr().expose_provenance()),
            ColumnValues::Int(all) => ("<i8", all.as_ptr().expose_provenance()),
            ColumnValues::UInt(all) => ("<u8", all.as_ptr().expose_provenance()),
            ColumnValues::Float(all) => ("<f8", all.as_ptr().expose_provenance()),
            ColumnValues::Text(all) => {
                // The rows of one well share one string.
                let runs = all
                    .chunk_by(|a, b| a == b)
                    .flat_map(|run| std::iter::repeat_n(PyString::new(py, &run[0]), run.len()));
                return Ok(PyList::new(py, Vec::from_iter(runs))?.into_any());
            }
        };
        Ok(numbers.into_pyobject(py)?.into_any())
    }

    /// Returns a copy of the table as a stream of Arrow's C interface.
    fn arrow_stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let array = |values: &ColumnValues| -> ArrayRef {
            match values {
                ColumnValues::Bool(all) => Arc::new(BooleanArray::from(all.clone())),
                ColumnValues::Int(all) => Arc::new(Int64Array::from(all.clone())),
                ColumnValues::UInt(all) => Arc::new(UInt64Array::from(all.clone())),
                ColumnValues::Float(all) => Arc::new(Float64Array::from(all.clone())),
                ColumnValues::Text(all) => Arc::new(LargeStringArray::from_iter_values(all)),
            }
        };
        let batch =
            RecordBatch::try_from_iter(self.0.columns().iter().map(|(name, values)| (name, array(values))));
        let batch = batch.map_err(|cause| PyValueError::new_err(cause.to_string()))?;
        let batches = RecordBatchIterator::new([Ok(batch.clone())], batch.schema());
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(batches)), c"arrow_array_stream")
    }

    fn html(&self) -> String {
        self.0.to_html()
    }

    fn save(&self, py: Python, path: &Address, overwrite: bool) -> PyResult<()> {
        call_engine(py, || TableFile::new(&path.0, overwrite)?.write(&self.0))
    }

    fn store(
        &self,
        py: Python,
        image: &Address,
        name: &str,
        labels: Option<&str>,
        overwrite: bool,
    ) -> PyResult<()> {
        call_engine(py, || zarramid::write_table(&self.0, &image.0, name, labels, overwrite))
    }
}

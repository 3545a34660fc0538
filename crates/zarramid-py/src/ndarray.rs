//! The memory of a numpy array, borrowed through the buffer protocol.
#![allow(unsafe_code)]

use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use zarramid::{ByteOrder, DType, View};

use crate::errors::to_py_err;

/// A numpy array that is kept alive, and can be used without the GIL.
///
/// As with numpy's own functions, other threads must not change the array while it is in use.
pub struct NdArray {
    buffer: PyUntypedBuffer,
    rank: usize,
    dtype: DType,
    order: ByteOrder,
}

impl<'py> FromPyObject<'_, 'py> for NdArray {
    type Error = PyErr;

    fn extract(array: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let typestr = array.getattr("dtype")?.getattr("str")?;
        let (dtype, order) = DType::from_typestr(typestr.extract()?).map_err(to_py_err)?;
        // The buffer of an array without axes has no shape, which PyO3 refuses.
        let rank = array.getattr("ndim")?.extract()?;
        let array = if rank == 0 { array.call_method1("reshape", (1,))? } else { array.to_owned() };
        Ok(Self { buffer: PyUntypedBuffer::get(&array)?, rank, dtype, order })
    }
}

impl NdArray {
    pub fn view(&self) -> zarramid::Result<View<'_>> {
        let (shape, strides) = (&self.buffer.shape()[..self.rank], &self.buffer.strides()[..self.rank]);
        if self.buffer.len_bytes() == 0 {
            return View::new(&[], self.dtype, shape);
        }
        let spans = shape.iter().zip(strides).map(|(&length, &stride)| (length as isize - 1) * stride);
        let before = spans.clone().filter(|&span| span < 0).sum::<isize>().unsigned_abs();
        let len = spans.map(isize::unsigned_abs).sum::<usize>() + self.buffer.item_size();
        // SAFETY: all pixels of an array lie in one allocation, which `self.buffer` keeps alive.
        let bytes =
            unsafe { std::slice::from_raw_parts(self.buffer.buf_ptr().cast::<u8>().sub(before), len) };
        Ok(View::strided(bytes, before, self.dtype, shape, strides)?.with_byte_order(self.order))
    }

    /// Returns the bytes of an output array, which must be writable and in C order.
    pub fn bytes_mut(&mut self) -> PyResult<&mut [u8]> {
        if self.buffer.readonly() || !self.buffer.is_c_contiguous() {
            return Err(PyValueError::new_err("the output must be writable and in C order"));
        }
        // SAFETY: the array is contiguous, writable and kept alive; numpy's pointers are never null.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.buffer.buf_ptr().cast(), self.buffer.len_bytes()) })
    }
}

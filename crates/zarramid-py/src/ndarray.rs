//! The memory of a numpy array, borrowed through `__array_interface__`.
#![allow(unsafe_code)]

use pyo3::{exceptions::PyValueError, prelude::*};
use zarramid::{ByteOrder, DType, View};

use crate::errors::raise;

/// A numpy array that is kept alive, and can be used without the GIL.
///
/// As with numpy's own functions, other threads must leave it alone meanwhile.
pub struct NdArray {
    _owner: Py<PyAny>,
    first_pixel: usize,
    is_writable: bool,
    dtype: DType,
    order: ByteOrder,
    shape: Vec<usize>,
    /// `None` for C order.
    strides: Option<Vec<isize>>,
}

impl<'py> FromPyObject<'_, 'py> for NdArray {
    type Error = PyErr;

    fn extract(array: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let interface = array.getattr("__array_interface__")?;
        let (first_pixel, is_read_only): (usize, bool) = interface.get_item("data")?.extract()?;
        let (dtype, order) = DType::from_typestr(interface.get_item("typestr")?.extract()?).map_err(raise)?;
        Ok(Self {
            _owner: array.to_owned().unbind(),
            first_pixel,
            is_writable: !is_read_only,
            dtype,
            order,
            shape: interface.get_item("shape")?.extract()?,
            strides: interface.get_item("strides")?.extract()?,
        })
    }
}

impl NdArray {
    fn len(&self) -> usize {
        self.shape.iter().product::<usize>() * self.dtype.size()
    }

    pub fn view(&self) -> zarramid::Result<View<'_>> {
        if self.len() == 0 {
            return View::new(&[], self.dtype, &self.shape);
        }
        let reach = |toward: fn(isize, isize) -> isize, strides: &[isize]| {
            let spans =
                self.shape.iter().zip(strides).map(|(&n, &stride)| toward((n as isize - 1) * stride, 0));
            spans.sum::<isize>().unsigned_abs()
        };
        let (before, len) = self.strides.as_ref().map_or((0, self.len()), |strides| {
            let before = reach(isize::min, strides);
            (before, before + reach(isize::max, strides) + self.dtype.size())
        });
        // SAFETY: all from an array's lowest to its highest pixel is in one allocation, which `_owner` keeps.
        let bytes = unsafe { std::slice::from_raw_parts((self.first_pixel - before) as *const u8, len) };
        let view = match &self.strides {
            Some(strides) => View::strided(bytes, before, self.dtype, &self.shape, strides),
            None => View::new(bytes, self.dtype, &self.shape),
        };
        Ok(view?.with_byte_order(self.order))
    }

    /// Lends the pixels on a thread of the engine, and frees them.
    pub fn lend(self, borrow: impl FnOnce(&View) -> zarramid::Result<()>) -> zarramid::Result<()> {
        let result = self.view().and_then(|pixels| borrow(&pixels));
        // Without the interpreter, they would be freed only at some later time.
        Python::attach(|_| drop(self));
        result
    }

    /// The bytes of a new array that is to be filled.
    pub fn bytes_mut(&mut self) -> PyResult<&mut [u8]> {
        if !self.is_writable || self.strides.is_some() {
            return Err(PyValueError::new_err("the output must be writable and in C order"));
        }
        // SAFETY: the array is contiguous, writable and kept alive; numpy's pointers are never null.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.first_pixel as *mut u8, self.len()) })
    }
}

//! The bytearrays in which a Python function gets its blocks.
//!
//! Each thread reuses its own, since the system would hand out and clear new memory for every block.
#![allow(unsafe_code)]

use std::cell::RefCell;

use pyo3::prelude::*;
use pyo3::types::PyByteArray;

thread_local! {
    static USED: RefCell<Vec<Py<PyByteArray>>> = const { RefCell::new(Vec::new()) };
}

/// Returns a copy of each of `blocks` that is the caller's own.
pub fn copies<'py>(py: Python<'py>, blocks: &[&[u8]]) -> PyResult<Vec<Bound<'py, PyByteArray>>> {
    // SAFETY: the pointer is that of a live object.
    let is_unused = |buffer: &Bound<PyByteArray>| unsafe { pyo3::ffi::Py_REFCNT(buffer.as_ptr()) } == 1;
    let mut unused = USED.take().into_iter().map(|buffer| buffer.into_bound(py)).filter(is_unused);
    let copy = |block: &&[u8]| {
        let buffer = unused.next().unwrap_or_else(|| PyByteArray::new(py, &[]));
        buffer.resize(block.len())?;
        // SAFETY: nothing else refers to the buffer, so nothing reads or resizes it meanwhile.
        let bytes = unsafe { buffer.as_bytes_mut() };
        py.detach(|| bytes.copy_from_slice(block));
        Ok(buffer)
    };
    let buffers = blocks.iter().map(copy).collect::<PyResult<Vec<_>>>()?;
    USED.set(buffers.iter().map(|buffer| buffer.clone().unbind()).collect());
    Ok(buffers)
}

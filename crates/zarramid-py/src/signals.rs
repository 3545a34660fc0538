//! Runs Python's signal handlers, which wait until native code polls for them.

use std::cell::RefCell;

use pyo3::prelude::*;

thread_local! {
    /// An exception from a signal handler, kept until it can be returned to Python.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

/// Runs pending signal handlers, and returns the exception if one raised.
pub fn check(py: Python) -> PyResult<()> {
    take_raised().map_or_else(|| py.check_signals(), Err)
}

/// Like [`check`], but keeps the exception for [`take_raised`].
pub fn is_interrupted() -> bool {
    Python::attach(check).map_err(|error| RAISED.set(Some(error))).is_err()
}

pub fn take_raised() -> Option<PyErr> {
    RAISED.take()
}

//! Python's signal handlers, which run only when they are asked to.

use std::cell::RefCell;

use pyo3::prelude::*;

thread_local! {
    /// What a handler raised where it could not be passed on.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

/// Runs the handlers that are due, and fails with what one has raised.
pub fn check(py: Python) -> PyResult<()> {
    take_raised().map_or_else(|| py.check_signals(), Err)
}

/// The same, but the error is kept for later.
pub fn is_interrupted() -> bool {
    Python::attach(check).map_err(|error| RAISED.set(Some(error))).is_err()
}

pub fn take_raised() -> Option<PyErr> {
    RAISED.take()
}

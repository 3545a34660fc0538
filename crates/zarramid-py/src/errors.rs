//! Converts the engine's errors and panics to Python exceptions.

use std::io;
use std::panic::{self, AssertUnwindSafe};

use pyo3::exceptions::{
    PyException, PyFileExistsError, PyFileNotFoundError, PyKeyboardInterrupt, PyOSError, PyPermissionError,
    PyTypeError, PyValueError,
};
use pyo3::{create_exception, prelude::*};
use zarramid::{Error, ErrorKind};

use crate::signals;

create_exception!(zarramid, ZarramidError, PyException, "The base class of zarramid's own exceptions.");
create_exception!(
    zarramid,
    FormatError,
    ZarramidError,
    "A file is corrupt or truncated, or its format is not supported."
);
create_exception!(zarramid, IncompleteError, ZarramidError, "The write of an image was never finished.");

/// Converts an engine error. An exception raised by the user's own code is passed through, with a note on the image.
pub fn to_py_err(error: Error) -> PyErr {
    let (kind, is_denial, message) = (error.kind(), error.is_denial(), error.to_string());
    let note = error.path().map(|path| format!("in {path}"));
    let cause = match error.into_cause().map(|cause| cause.downcast::<PyErr>()) {
        Some(Ok(raised_by_user)) => {
            note.into_iter().for_each(|note| _ = Python::attach(|py| raised_by_user.add_note(py, note)));
            return *raised_by_user;
        }
        Some(Err(other)) => other.downcast::<io::Error>().ok(),
        None => None,
    };
    match (kind, cause.and_then(|cause| cause.raw_os_error()).filter(|_| cfg!(unix))) {
        (ErrorKind::Invalid, _) => PyValueError::new_err(message),
        (ErrorKind::Type, _) => PyTypeError::new_err(message),
        (ErrorKind::NotFound, _) => PyFileNotFoundError::new_err(message),
        (ErrorKind::Exists, _) => PyFileExistsError::new_err(message),
        (ErrorKind::Format, _) => FormatError::new_err(message),
        (ErrorKind::Incomplete, _) => IncompleteError::new_err(message),
        (ErrorKind::Interrupted, _) => PyKeyboardInterrupt::new_err(message),
        // Given an errno, Python picks the subclass, such as PermissionError.
        (ErrorKind::Io, Some(errno)) => PyOSError::new_err((errno, message)),
        (ErrorKind::Io, None) if is_denial => PyPermissionError::new_err(message),
        (ErrorKind::Io, None) => PyOSError::new_err(message),
        _ => ZarramidError::new_err(message),
    }
}

/// Runs `work` without the GIL, and turns its errors, panics and Ctrl-C into exceptions.
pub fn call_engine<T: Send>(py: Python, work: impl FnOnce() -> zarramid::Result<T> + Send) -> PyResult<T> {
    let work = || zarramid::interruptible(signals::is_interrupted, work);
    let outcome = py.detach(|| panic::catch_unwind(AssertUnwindSafe(work)));
    match signals::take_raised().map_or(Ok(outcome), Err)? {
        Ok(result) => result.map_err(to_py_err),
        Err(panic) => {
            let reason =
                panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(ZarramidError::new_err(format!("this is a bug in zarramid: {}", reason.unwrap_or("unknown"))))
        }
    }
}

//! Progress, warnings and Ctrl-C, on the thread that called the engine.

use pyo3::prelude::*;
use zarramid::Error;
use zarramid_cli::Bar;

use crate::{errors::to_py_err, signals};

/// Listens for Ctrl-C, and passes progress and notices to Python callables.
#[pyclass(module = "zarramid._core")]
#[derive(Default)]
pub struct Monitor {
    bar: Option<Bar>,
    callback: Option<Py<PyAny>>,
    warn: Option<Py<PyAny>>,
}

impl Monitor {
    /// Makes a monitor that turns notices into Python warnings.
    pub fn with_warnings(py: Python) -> PyResult<Self> {
        Ok(Self { warn: Some(py.import("warnings")?.getattr("warn")?.unbind()), ..Self::default() })
    }
}

#[pymethods]
impl Monitor {
    /// `draw` receives the text of the progress bar, `callback` the progress, and `warn` each notice.
    #[new]
    fn new(draw: Option<Py<PyAny>>, callback: Option<Py<PyAny>>, warn: Py<PyAny>) -> Self {
        // Errors from drawing the bar are ignored, so that they don't stop the work.
        let bar =
            draw.map(|draw| Bar::writing_to(move |text| Python::attach(|py| drop(draw.call1(py, (text,))))));
        Self { bar, callback, warn: Some(warn) }
    }

    fn report(&mut self, done: u64, total: u64) -> PyResult<()> {
        zarramid::Monitor::progress(self, done, total).map_err(to_py_err)
    }

    /// Removes the progress bar.
    fn close(&mut self) {
        self.bar = None;
    }
}

impl zarramid::Monitor for Monitor {
    fn progress(&mut self, done: u64, total: u64) -> zarramid::Result<()> {
        let report = |py: Python| {
            signals::check(py)?;
            self.callback.as_ref().map(|callback| callback.call1(py, (done, total)).map(drop)).transpose()
        };
        Python::attach(report).map_err(Error::external)?;
        if let Some(bar) = &mut self.bar {
            bar.set(done, total);
        }
        Ok(())
    }

    fn listen(&mut self) -> zarramid::Result<()> {
        Python::attach(signals::check).map_err(Error::external)
    }

    fn notice(&mut self, message: &str) -> zarramid::Result<()> {
        let Some(warn) = &self.warn else { return Ok(()) };
        Python::attach(|py| warn.call1(py, (message,)).map(drop)).map_err(Error::external)
    }
}

//! Progress, warnings and Ctrl-C, on the thread that called the engine.

use pyo3::prelude::*;
use zarramid::Error;
use zarramid_cli::Bar;

use crate::{errors::raise, signals};

/// Listens for Ctrl-C, and reports to whatever it is given.
#[pyclass(module = "zarramid._core")]
#[derive(Default)]
pub struct Monitor {
    bar: Option<Bar>,
    callback: Option<Py<PyAny>>,
    warn: Option<Py<PyAny>>,
}

impl Monitor {
    /// One that turns notices into warnings.
    pub fn warning(py: Python) -> PyResult<Self> {
        Ok(Self { warn: Some(py.import("warnings")?.getattr("warn")?.unbind()), ..Self::default() })
    }
}

#[pymethods]
impl Monitor {
    /// `draw` takes the text of a bar, `callback` the progress, and `warn` a notice.
    #[new]
    fn new(draw: Option<Py<PyAny>>, callback: Option<Py<PyAny>>, warn: Py<PyAny>) -> Self {
        // A bar that can't be drawn is no reason to stop the work.
        let bar =
            draw.map(|draw| Bar::writing_to(move |text| Python::attach(|py| drop(draw.call1(py, (text,))))));
        Self { bar, callback, warn: Some(warn) }
    }

    fn report(&mut self, done: u64, total: u64) -> PyResult<()> {
        zarramid::Monitor::progress(self, done, total).map_err(raise)
    }

    /// Takes the bar away.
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

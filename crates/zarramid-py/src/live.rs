//! Images and mosaics that are open for writing.

use std::cell::RefCell;

use pyo3::{exceptions::PyRuntimeError, prelude::*, types::PyDict};
use zarramid::{Area, LiveOptions};

use crate::address::Address;
use crate::errors::{call_engine, to_py_err};
use crate::monitor::Monitor;
use crate::ndarray::NdArray;
use crate::options::{label_display, options};
use crate::values::{dtype, slices};

/// A start and an end for y, then for x.
type Sides = ((i64, i64), (i64, i64));

fn area(((top, bottom), (left, right)): Sides) -> Area {
    [top..bottom, left..right]
}

fn sides([y, x]: Area) -> Sides {
    ((y.start, y.end), (x.start, x.end))
}

fn live_options(keywords: &Bound<PyDict>) -> PyResult<LiveOptions> {
    Ok((&options(keywords)?).into())
}

thread_local! {
    /// The memory addresses of the handles that have a call in progress on this thread.
    static ENTERED: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

/// Runs a method of `handle`, and rejects re-entry from a signal handler, which would deadlock.
fn call_without_reentry<H>(
    py: Python,
    handle: &H,
    work: impl FnOnce() -> zarramid::Result<()> + Send,
) -> PyResult<()> {
    let address = std::ptr::from_ref(handle).addr();
    if ENTERED.with_borrow(|entered| entered.contains(&address)) {
        return Err(PyRuntimeError::new_err(
            "a signal's handler can't use an image or mosaic while another call on it is running. \
             Raise an exception in the handler, as sys.exit() does, and let a `with` block close it",
        ));
    }
    ENTERED.with_borrow_mut(|entered| entered.push(address));
    let result = call_engine(py, work);
    ENTERED.with_borrow_mut(Vec::pop);
    result
}

#[pyclass(frozen, module = "zarramid._core")]
pub struct LiveImage(zarramid::LiveImage);

#[pymethods]
impl LiveImage {
    #[new]
    fn open(py: Python, path: &Address, keywords: &Bound<PyDict>) -> PyResult<Self> {
        let options = live_options(keywords)?;
        call_engine(py, || zarramid::LiveImage::open(&path.0, &options, &mut Monitor::default())).map(Self)
    }

    #[staticmethod]
    fn create(
        py: Python,
        path: &Address,
        shape: Vec<usize>,
        typestr: &str,
        keywords: &Bound<PyDict>,
        monitor: &mut Monitor,
    ) -> PyResult<Self> {
        let (dtype, options) = (dtype(typestr)?, options(keywords)?);
        call_engine(py, || zarramid::LiveImage::create(&path.0, &shape, dtype, options, monitor)).map(Self)
    }

    #[staticmethod]
    fn create_labels(
        image: &Address,
        name: &str,
        typestr: &str,
        colors: &Bound<PyAny>,
        properties: &Bound<PyAny>,
        keywords: &Bound<PyDict>,
        monitor: &mut Monitor,
    ) -> PyResult<Self> {
        let (dtype, display, options) =
            (dtype(typestr)?, label_display(colors, properties)?, options(keywords)?);
        call_engine(keywords.py(), || {
            zarramid::LiveImage::create_labels(&image.0, name, dtype, display, options, monitor)
        })
        .map(Self)
    }

    #[getter]
    fn address(&self) -> Address {
        Address(self.0.address())
    }

    /// Writes `pixels` to the region given by a start, step and count per axis.
    fn write(&self, py: Python, places: Vec<[usize; 3]>, pixels: NdArray) -> PyResult<()> {
        call_without_reentry(py, self, || {
            self.0.write(&slices(places), &pixels.view()?, &mut Monitor::default())
        })
    }

    fn append(&self, py: Python, frames: NdArray) -> PyResult<()> {
        call_without_reentry(py, self, || self.0.append(&frames.view()?, &mut Monitor::default()))
    }

    fn check_regions(&self) -> PyResult<()> {
        self.0.check_regions().map_err(to_py_err)
    }

    fn begin_batch(&self, py: Python) -> PyResult<()> {
        call_without_reentry(py, self, || self.0.begin_batch(&mut Monitor::default()))
    }

    fn end_batch(&self, py: Python) -> PyResult<()> {
        call_without_reentry(py, self, || self.0.end_batch(&mut Monitor::default()))
    }

    fn flush(&self, py: Python) -> PyResult<()> {
        call_without_reentry(py, self, || self.0.flush(&mut Monitor::default()))
    }

    fn close(&self, py: Python) -> PyResult<()> {
        call_without_reentry(py, self, || self.0.close(&mut Monitor::default()))
    }
}

#[pyclass(frozen, module = "zarramid._core")]
pub struct Mosaic(zarramid::Mosaic);

#[pymethods]
impl Mosaic {
    #[new]
    fn open(py: Python, path: &Address, keywords: &Bound<PyDict>) -> PyResult<Self> {
        let options = live_options(keywords)?;
        call_engine(py, || zarramid::Mosaic::open(&path.0, &options, &mut Monitor::default())).map(Self)
    }

    #[staticmethod]
    fn create(
        path: &Address,
        typestr: &str,
        leading_shape: Vec<usize>,
        reserve: Option<Sides>,
        keywords: &Bound<PyDict>,
        monitor: &mut Monitor,
    ) -> PyResult<Self> {
        let (dtype, reserve, options) = (dtype(typestr)?, reserve.map(area), options(keywords)?);
        call_engine(keywords.py(), || {
            zarramid::Mosaic::create(&path.0, dtype, &leading_shape, reserve, options, monitor)
        })
        .map(Self)
    }

    #[getter]
    fn address(&self) -> Address {
        Address(self.0.address())
    }

    #[getter]
    fn bounds(&self) -> Option<Sides> {
        self.0.bounds().map(sides)
    }

    #[getter]
    fn reserve(&self) -> Option<Sides> {
        self.0.reserve().map(sides)
    }

    fn set_reserve(&self, py: Python, reserve: Sides) -> PyResult<()> {
        call_without_reentry(py, self, || self.0.set_reserve(area(reserve), &mut Monitor::default()))
    }

    fn add(&self, py: Python, tile: NdArray, y: i64, x: i64) -> PyResult<()> {
        call_without_reentry(py, self, || self.0.add(&tile.view()?, [y, x], &mut Monitor::default()))
    }

    fn flush(&self, py: Python) -> PyResult<()> {
        call_without_reentry(py, self, || self.0.flush(&mut Monitor::default()))
    }

    fn close(&self, py: Python, trim: bool, monitor: &mut Monitor) -> PyResult<()> {
        call_without_reentry(py, self, || self.0.close(trim, monitor))
    }
}

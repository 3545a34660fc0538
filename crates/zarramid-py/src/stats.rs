//! Statistics of a region of an array.

use pyo3::prelude::*;
use zarramid::distributed::Digits;
use zarramid::distributed::{deserialize, serialize};
use zarramid::{Error, Moments, Region};

use crate::errors::{call_engine, to_py_err};
use crate::handles::Array;
use crate::monitor::Monitor;
use crate::values::{Spans, dtype, number};

#[pyclass(frozen, module = "zarramid._core")]
pub struct Scan {
    array: zarramid::Array,
    region: Option<Region>,
    threads: Option<usize>,
}

impl Scan {
    fn run<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&zarramid::Scan, &mut Monitor) -> zarramid::Result<T> + Send,
    ) -> PyResult<T> {
        let scan = || zarramid::Scan::new(&self.array, self.region.clone(), self.threads);
        call_engine(py, || work(&scan()?, &mut Monitor::default()))
    }
}

#[pymethods]
impl Scan {
    #[new]
    fn new(array: &Array, spans: Option<Spans>, threads: Option<usize>) -> Self {
        let region = spans.map(|spans| spans.into_iter().map(|(start, end)| start..end).collect());
        Self { array: array.0.clone(), region, threads }
    }

    fn stats(&self, py: Python, per: Option<&str>, skip_nan: bool) -> PyResult<Stats> {
        self.run(py, |scan, monitor| {
            scan.stats(per.map(|name| scan.axis(name)).transpose()?, skip_nan, monitor)
        })
        .map(Stats)
    }

    fn histogram(&self, py: Python, edges: Vec<f64>) -> PyResult<Vec<u64>> {
        self.run(py, |scan, monitor| scan.histogram(&edges, monitor))
    }

    fn count_digits(&self, py: Python, digits: &str) -> PyResult<Vec<u64>> {
        let digits: Digits = deserialize(digits).map_err(to_py_err)?;
        self.run(py, |scan, monitor| scan.count_digits(&digits, monitor))
    }
}

/// `count` gets the argument of `Scan.count_digits`, and returns the sum of its results over all pixels.
#[pyfunction]
pub fn percentiles(
    typestr: &str,
    percents: Vec<f64>,
    skip_nan: bool,
    count: &Bound<PyAny>,
) -> PyResult<Vec<f64>> {
    let count = |digits: &Digits| {
        count.call1((serialize(digits),)).and_then(|counts| counts.extract()).map_err(Error::external)
    };
    zarramid::distributed::percentiles(dtype(typestr)?, &percents, skip_nan, count).map_err(to_py_err)
}

/// Each statistic is a list with one entry per index along `per`, or a single entry without `per`.
#[pyclass(frozen, module = "zarramid._core")]
pub struct Stats(zarramid::Stats);

impl Stats {
    fn column<T, C: FromIterator<T>>(&self, figure: impl Fn(&Moments) -> T) -> C {
        self.0.moments().iter().map(figure).collect()
    }
}

#[pymethods]
impl Stats {
    #[new]
    fn unpack(packed: &[u8]) -> PyResult<Self> {
        zarramid::Stats::unpack(packed).map(Self).map_err(to_py_err)
    }

    fn __getnewargs__(&self) -> PyResult<(Vec<u8>,)> {
        Ok((self.0.pack().map_err(to_py_err)?,))
    }

    fn merged(&self, others: Vec<PyRef<Self>>) -> PyResult<Self> {
        let mut total = self.0.clone();
        others.iter().try_for_each(|other| total.merge(&other.0)).map_err(to_py_err)?;
        Ok(Self(total))
    }

    #[getter]
    fn dtype(&self) -> &str {
        self.0.dtype().name()
    }

    #[getter]
    fn per(&self) -> Option<usize> {
        self.0.per()
    }

    fn count(&self) -> Vec<u64> {
        self.column(Moments::count)
    }

    fn min(&self, py: Python) -> PyResult<Vec<Py<PyAny>>> {
        self.column(|row| number(py, row.min()))
    }

    fn max(&self, py: Python) -> PyResult<Vec<Py<PyAny>>> {
        self.column(|row| number(py, row.max()))
    }

    fn sum(&self, py: Python) -> PyResult<Vec<Py<PyAny>>> {
        self.column(|row| number(py, row.sum()))
    }

    fn mean(&self) -> Vec<f64> {
        self.column(Moments::mean)
    }

    fn var(&self, ddof: f64) -> Vec<f64> {
        self.column(|row| row.variance(ddof))
    }

    fn std(&self, ddof: f64) -> Vec<f64> {
        self.column(|row| row.deviation(ddof))
    }
}

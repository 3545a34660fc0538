//! Reading and writing plates.

use pyo3::{prelude::*, types::PyDict};
use serde_json::Value;
use zarramid::distributed::{deserialize, serialize};
use zarramid::{Well, WellImage};

use crate::address::Address;
use crate::errors::{call_engine, to_py_err};
use crate::illumination::Illumination;
use crate::job::Job;
use crate::monitor::Monitor;
use crate::options::options;
use crate::source::{Source, call_for_source};
use crate::thumbnail::{Rgb, thumbnail};

pub fn wells(names: &[String]) -> PyResult<Vec<Well>> {
    names.iter().map(|name| name.parse().map_err(to_py_err)).collect()
}

#[pyclass(frozen, module = "zarramid._core")]
pub struct Plate(zarramid::Plate);

#[pymethods]
impl Plate {
    #[new]
    fn open(py: Python, path: &Address) -> PyResult<Self> {
        call_engine(py, || zarramid::Plate::open(&path.0)).map(Self)
    }

    #[getter]
    fn is_latest(&self, py: Python) -> bool {
        py.detach(|| self.0.is_latest())
    }

    #[getter]
    fn address(&self) -> Address {
        Address(self.0.address())
    }

    #[getter]
    fn name(&self) -> Option<&str> {
        self.0.name()
    }

    #[getter]
    fn version(&self) -> String {
        self.0.version()
    }

    #[getter]
    fn attrs_json(&self) -> String {
        Value::from(self.0.attrs()).to_string()
    }

    #[getter]
    fn rows(&self) -> &[String] {
        self.0.rows()
    }

    #[getter]
    fn columns(&self) -> &[String] {
        self.0.columns()
    }

    #[getter]
    fn wells(&self) -> Vec<String> {
        self.0.wells().iter().map(Well::to_string).collect()
    }

    fn has(&self, well: &str) -> bool {
        self.listed(well).is_some()
    }

    fn images(&self, py: Python, well: &str) -> PyResult<Option<Vec<Address>>> {
        let images = call_engine(py, || self.listed(well).map(|well| self.0.images(well)).transpose())?;
        Ok(images.map(|images| images.into_iter().map(Address).collect()))
    }

    fn html(&self, py: Python) -> PyResult<String> {
        call_engine(py, || self.0.to_html(&mut Monitor::default()))
    }

    fn thumbnail<'py>(&self, py: Python<'py>, size: Option<i64>, labels: bool) -> PyResult<Rgb<'py>> {
        thumbnail(py, size, labels, |options, monitor| self.0.thumbnail(options, monitor))
    }
}

impl Plate {
    fn listed(&self, name: &str) -> Option<&Well> {
        let wanted: Well = name.parse().ok()?;
        self.0.wells().iter().find(|well| **well == wanted)
    }
}

#[derive(FromPyObject)]
enum WellInput<'py> {
    Pixels(PyRef<'py, Source>),
    Path(PyRef<'py, Address>),
}

#[pyclass(frozen, module = "zarramid._core")]
pub struct PlateSource(pub zarramid::PlateSource<'static>);

#[pymethods]
impl PlateSource {
    #[new]
    fn unpack(packed: &str) -> PyResult<Self> {
        deserialize(packed).map(Self).map_err(to_py_err)
    }

    /// Only a source that was opened from a path can be pickled.
    fn __getnewargs__(&self) -> (String,) {
        (serialize(&self.0),)
    }

    #[staticmethod]
    fn open(py: Python, path: &Address, lenient: bool) -> PyResult<Self> {
        call_engine(py, || zarramid::PlateSource::open(&path.0, lenient)).map(Self)
    }

    /// `make` takes a well and the number of an image in it, and returns the source to write in its place.
    fn with_images(&self, make: Py<PyAny>) -> Self {
        Self(
            self.0
                .clone()
                .with_images(move |well, number| call_for_source(&make, (well.to_string(), number))),
        )
    }

    fn with_fields(&self, fields: &str) -> PyResult<Self> {
        fields.parse().and_then(|layout| self.0.clone().with_fields(layout)).map(Self).map_err(to_py_err)
    }

    #[staticmethod]
    fn of_wells(names: Vec<String>, images: Vec<Vec<WellInput>>) -> PyResult<Self> {
        let image = |given| match given {
            WellInput::Pixels(source) => WellImage::Pixels(source.0.clone()),
            WellInput::Path(path) => WellImage::Path(path.0.clone()),
        };
        let images = images.into_iter().map(|images| images.into_iter().map(image).collect());
        zarramid::PlateSource::of_wells(wells(&names)?.into_iter().zip(images)).map(Self).map_err(to_py_err)
    }

    /// Returns a source with only the named wells, and their indices in this source.
    fn only(&self, names: Vec<String>) -> PyResult<(Self, Vec<usize>)> {
        let wanted = wells(&names)?;
        let numbers =
            self.0.wells().enumerate().filter(|(_, well)| wanted.contains(well)).map(|(number, _)| number);
        Ok((Self(self.0.clone().only(&wanted).map_err(to_py_err)?), numbers.collect()))
    }

    fn part(&self, number: usize) -> Self {
        Self(self.0.part(number))
    }
}

#[pyclass(frozen, module = "zarramid._core")]
pub struct PlateJob(zarramid::PlateJob<'static>);

#[pymethods]
impl PlateJob {
    #[new]
    fn new(
        py: Python,
        source: &PlateSource,
        path: &Address,
        illumination: Option<&Illumination>,
        keywords: &Bound<PyDict>,
    ) -> PyResult<Self> {
        let (illumination, options) = (illumination.map(|it| it.0.clone()), options(keywords)?);
        call_engine(py, || zarramid::PlateJob::new(source.0.clone(), &path.0, illumination, options))
            .map(Self)
    }

    fn run(&self, py: Python, monitor: &mut Monitor) -> PyResult<()> {
        call_engine(py, || self.0.run(monitor)).map(drop)
    }

    fn pending_wells(&self, py: Python, monitor: &mut Monitor) -> PyResult<Vec<(usize, u64)>> {
        call_engine(py, || self.0.pending_wells(monitor))
    }

    #[getter]
    fn version(&self) -> String {
        self.0.version().to_string()
    }

    fn well(&self, number: usize) -> String {
        self.0.well(number).to_string()
    }

    /// `place` is the plate's path and the well's name. Returns a serialized summary for `conclude`.
    #[staticmethod]
    fn run_part(
        py: Python,
        source: &PlateSource,
        place: (PyRef<Address>, String),
        illumination: Option<&Illumination>,
        keywords: &Bound<PyDict>,
        sharers: usize,
        monitor: &mut Monitor,
    ) -> PyResult<String> {
        let (illumination, options) = (illumination.map(|it| it.0.clone()), options(keywords)?);
        let (plate, well) = (&place.0.0, &place.1);
        let run = || {
            zarramid::PlateJob::run_part(
                source.0.clone(),
                (plate, well.parse()?),
                illumination,
                options,
                sharers,
                monitor,
            )
        };
        Ok(serialize(&call_engine(py, run)?))
    }

    fn register_finished_wells(&self, py: Python, listed: Vec<usize>) -> PyResult<Vec<usize>> {
        call_engine(py, || self.0.register_finished_wells(&listed))
    }

    fn uncorrected_jobs(&self, py: Python, monitor: &mut Monitor) -> PyResult<Vec<(Job, u64)>> {
        Ok(call_engine(py, || self.0.uncorrected_jobs(monitor))?
            .into_iter()
            .map(|(job, bytes)| (Job(job), bytes))
            .collect())
    }

    fn abandon(&self, py: Python) -> PyResult<()> {
        call_engine(py, || self.0.abandon())
    }

    fn conclude(&self, py: Python, parts: Vec<String>, raw: bool, monitor: &mut Monitor) -> PyResult<()> {
        let parts =
            parts.iter().map(|part| deserialize(part)).collect::<Result<_, _>>().map_err(to_py_err)?;
        call_engine(py, || self.0.finish(parts, raw, monitor))
    }
}

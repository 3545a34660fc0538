//! Illumination correction.

use std::ffi::OsString;

use pyo3::{prelude::*, types::PyDict};
use zarramid::{Background, correct_illumination};

use crate::address::Address;
use crate::errors::call_engine;
use crate::monitor::Monitor;
use crate::options::options;
use crate::plate::wells;
use crate::source::Source;

#[derive(FromPyObject)]
enum BackgroundInput<'py> {
    Image(PyRef<'py, Source>),
    Level(f64),
}

#[pyclass(frozen, module = "zarramid._core")]
pub struct Illumination(pub zarramid::Illumination);

#[pymethods]
impl Illumination {
    #[new]
    fn read(
        py: Python,
        flats: Vec<(String, PyRef<Source>)>,
        darks: Vec<(Option<String>, BackgroundInput)>,
    ) -> PyResult<Self> {
        let flats = Vec::from_iter(flats.into_iter().map(|(channel, flat)| (channel, flat.0.clone())));
        let darks = Vec::from_iter(darks.into_iter().map(|(channel, dark)| match dark {
            BackgroundInput::Image(image) => (channel, Background::Image(image.0.clone())),
            BackgroundInput::Level(level) => (channel, Background::Level(level)),
        }));
        call_engine(py, || zarramid::Illumination::new(&flats, &darks)).map(Self)
    }
}

/// Returns the path of the result, and how many pixels were corrected and clipped.
#[pyfunction]
pub fn correct(
    py: Python,
    target: &Address,
    dest: Option<&Address>,
    names: Option<Vec<String>>,
    illumination: &Illumination,
    keywords: &Bound<PyDict>,
    monitor: &mut Monitor,
) -> PyResult<(OsString, u64, u64)> {
    let (wells, options) = (names.as_deref().map(wells).transpose()?, options(keywords)?);
    let (dest, illumination) = (dest.map(|dest| &dest.0), illumination.0.clone());
    let summary = call_engine(py, || {
        correct_illumination(&target.0, dest, wells.as_deref(), illumination, options, monitor)
    })?;
    Ok((summary.path.into(), summary.corrected, summary.clipped))
}

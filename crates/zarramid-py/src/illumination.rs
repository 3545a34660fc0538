//! Illumination correction.

use std::ffi::OsString;

use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyDict};
use zarramid::{Background, View, correct_illumination, estimate_flatfield};

use crate::address::Address;
use crate::errors::call_engine;
use crate::monitor::Monitor;
use crate::options::options;
use crate::plate::{PlateSource, wells};
use crate::source::{Source, unwrapped};

#[derive(FromPyObject)]
enum BackgroundInput<'py> {
    Image(PyRef<'py, Source>),
    Level(f64),
}

fn backgrounds(darks: Vec<(Option<String>, BackgroundInput)>) -> Vec<(Option<String>, Background<'static>)> {
    let background = |(channel, dark)| match dark {
        BackgroundInput::Image(image) => (channel, Background::Image(image.0.clone())),
        BackgroundInput::Level(level) => (channel, Background::Level(level)),
    };
    darks.into_iter().map(background).collect()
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
        let darks = backgrounds(darks);
        call_engine(py, || zarramid::Illumination::new(&flats, &darks)).map(Self)
    }

    /// Asks for the flat fields of `channels`, or of all, to be estimated.
    #[staticmethod]
    fn estimated(
        py: Python,
        channels: Option<Vec<String>>,
        darks: Vec<(Option<String>, BackgroundInput)>,
    ) -> PyResult<Self> {
        let darks = backgrounds(darks);
        call_engine(py, || zarramid::Illumination::estimated(channels, &darks)).map(Self)
    }

    fn estimate<'py>(
        &self,
        py: Python<'py>,
        paths: Vec<PyRef<Address>>,
        sources: Vec<PyRef<Source>>,
        monitor: &mut Monitor,
    ) -> PyResult<Vec<EstimatedField<'py>>> {
        let (paths, sources) = (Vec::from_iter(paths.iter().map(|path| path.0.clone())), unwrapped(&sources));
        let estimate = call_engine(py, || estimate_flatfield(&paths, &sources, &self.0, monitor))?;
        Ok(flat_fields(py, &estimate))
    }

    /// Like `estimate`, for writing `plate` with these options.
    fn estimate_for_plate<'py>(
        &self,
        py: Python<'py>,
        plate: &PlateSource,
        keywords: &Bound<PyDict>,
        monitor: &mut Monitor,
    ) -> PyResult<Vec<EstimatedField<'py>>> {
        let options = options(keywords)?;
        let estimate = call_engine(py, || self.0.clone().for_plate(plate.0.clone(), &options, monitor))?;
        Ok(flat_fields(py, &estimate))
    }
}

/// A channel's name, and the shape and the float32 pixels of its flat field.
type EstimatedField<'py> = (String, Vec<usize>, Bound<'py, PyByteArray>);

fn flat_fields<'py>(py: Python<'py>, estimate: &zarramid::Illumination) -> Vec<EstimatedField<'py>> {
    let copy = |flat: &View| PyByteArray::new(py, flat.as_bytes().unwrap_or_default());
    estimate.flat_fields().map(|(name, flat)| (name.into(), flat.shape().into(), copy(&flat))).collect()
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

//! Converting files and folders.

use std::ffi::OsString;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use zarramid::Conversion;

use crate::address::Address;
use crate::errors::{call_engine, to_py_err};
use crate::illumination::Illumination;
use crate::monitor::Monitor;
use crate::options::options;
use crate::plate::wells;
use crate::steps::selection;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct ConvertRequest<'py> {
    sources: Vec<PyRef<'py, Address>>,
    series: Option<i64>,
    lenient: bool,
    wells: Option<Vec<String>>,
    fields: String,
    fuse: Option<String>,
    labels: Vec<(String, PyRef<'py, Address>)>,
    illumination: Option<PyRef<'py, Illumination>>,
    select: Option<GivenSelection<'py>>,
    project: Option<String>,
}

#[derive(FromPyObject)]
enum GivenSelection<'py> {
    Text(String),
    Arguments(usize, Option<(String, String)>, Vec<(String, Bound<'py, PyAny>)>),
}

impl ConvertRequest<'_> {
    fn parse(self) -> PyResult<zarramid::Convert> {
        let series = self.series.map(usize::try_from).transpose();
        let select = self.select.map(|given| match given {
            GivenSelection::Text(text) => text.parse().map_err(to_py_err),
            GivenSelection::Arguments(level, roi, by_axis) => selection(level, roi, by_axis),
        });
        let project = self.project.as_deref().map(zarramid::Convert::parse_projection);
        Ok(zarramid::Convert {
            select: select.transpose()?,
            project: project.transpose().map_err(to_py_err)?,
            sources: self.sources.iter().map(|source| source.0.clone()).collect(),
            series: series.map_err(|_| PyValueError::new_err("series can't be negative. Count from 0"))?,
            lenient: self.lenient,
            wells: self.wells.as_deref().map(wells).transpose()?,
            fields: self.fields.parse().map_err(to_py_err)?,
            fuse: self.fuse.map(|blend| blend.parse()).transpose().map_err(to_py_err)?,
            labels: self.labels.into_iter().map(|(name, path)| (name, path.0.clone())).collect(),
            illumination: self.illumination.map(|illumination| illumination.0.clone()),
        })
    }
}

/// Returns what a conversion would write, as text.
#[pyfunction]
pub fn describe_conversion(
    py: Python,
    request: ConvertRequest,
    dest: &Address,
    keywords: &Bound<PyDict>,
    each: bool,
    monitor: &mut Monitor,
) -> PyResult<String> {
    let (request, options) = (request.parse()?, options(keywords)?);
    call_engine(py, || match each {
        true => Ok(request.plan_each(&dest.0, options, monitor)?.describe(monitor)?.0),
        false => Ok(request.plan(&dest.0, options, monitor)?.to_string()),
    })
}

#[pyfunction]
pub fn convert(
    py: Python,
    request: ConvertRequest,
    dest: &Address,
    keywords: &Bound<PyDict>,
    monitor: &mut Monitor,
) -> PyResult<()> {
    let (request, options) = (request.parse()?, options(keywords)?);
    call_engine(py, || request.plan(&dest.0, options, monitor)?.run(monitor)).map(drop)
}

/// The source, the destination, the status, the axes with the shape and the type, and the message.
type ConversionFields = (OsString, OsString, String, Option<(String, Vec<usize>, &'static str)>, String);

#[pyfunction]
pub fn convert_each(
    py: Python,
    request: ConvertRequest,
    folder: &Address,
    keywords: &Bound<PyDict>,
    report: Option<&Address>,
    monitor: &mut Monitor,
) -> PyResult<Vec<ConversionFields>> {
    let (request, options) = (request.parse()?, options(keywords)?);
    let summary = call_engine(py, || {
        request.plan_each(&folder.0, options, monitor)?.run(report.map(|it| &it.0), monitor)
    })?;
    let fields = |Conversion { source, destination, status, pixels, message, .. }| {
        let pixels = pixels.map(|(axes, shape, dtype)| (axes, shape, dtype.name()));
        (source.into(), destination.into(), status.to_string(), pixels, message)
    };
    Ok(summary.conversions.into_iter().map(fields).collect())
}

/// Returns the number of images at `path`, or `None` for a plate or a plain array.
#[pyfunction]
pub fn count_series(py: Python, path: &Address) -> PyResult<Option<usize>> {
    Ok(match call_engine(py, || zarramid::open(&path.0, None))? {
        zarramid::Opened::Images(images) => Some(images.len()),
        _ => None,
    })
}

//! Jobs, and the functions that convert, pack and set attributes.

use pyo3::exceptions::PyValueError;
use pyo3::{prelude::*, types::PyDict};
use zarramid::ZarrFormat;
use zarramid::distributed::{BlockLengths, Schedule};

use crate::address::Address;
use crate::distributed::DistributedJob;
use crate::errors::{call_engine, to_py_err};
use crate::illumination::Illumination;
use crate::monitor::Monitor;
use crate::options::{json_object, label_display, options};
use crate::plate::wells;
use crate::source::Source;

/// A write of an image, a label image, an array or a pyramid.
#[pyclass(frozen, module = "zarramid._core")]
pub struct Job(pub zarramid::Job<'static>);

#[pymethods]
impl Job {
    #[staticmethod]
    fn image(
        py: Python,
        source: &Source,
        path: &Address,
        labels: Vec<(String, PyRef<Source>)>,
        keywords: &Bound<PyDict>,
    ) -> PyResult<Self> {
        let labels = labels.into_iter().map(|(name, source)| (name, source.0.clone())).collect();
        let options = options(keywords)?;
        call_engine(py, || zarramid::Job::copy(source.0.clone(), labels, &path.0, options)).map(Self)
    }

    #[staticmethod]
    #[allow(clippy::too_many_arguments)]
    fn labels(
        py: Python,
        source: &Source,
        image: &Address,
        name: String,
        colors: &Bound<PyAny>,
        properties: &Bound<PyAny>,
        keywords: &Bound<PyDict>,
        is_bound: bool,
        pending: Option<&DistributedJob>,
    ) -> PyResult<Self> {
        let display = label_display(colors, properties)?;
        let make = if is_bound { zarramid::Job::labels } else { zarramid::Job::standalone_labels };
        let job = make(source.0.clone(), &image.0, name, display, options(keywords)?);
        Ok(Self(match pending.filter(|_| is_bound) {
            Some(image) => call_engine(py, || job.along_with(&image.0))?,
            None => job,
        }))
    }

    #[staticmethod]
    fn array(source: &Source, path: &Address, zarr_format: i64, keywords: &Bound<PyDict>) -> PyResult<Self> {
        let format = ZarrFormat::try_from(zarr_format).map_err(to_py_err)?;
        Ok(Self(zarramid::Job::array(source.0.clone(), &path.0, format, options(keywords)?)))
    }

    #[staticmethod]
    fn pyramid(image: &Address, keywords: &Bound<PyDict>) -> PyResult<Self> {
        Ok(Self(zarramid::Job::pyramid(&image.0, options(keywords)?)))
    }

    #[getter]
    fn address(&self) -> PyResult<Address> {
        self.0.address().map(Address).map_err(to_py_err)
    }

    #[getter]
    fn carried_labels(&self) -> Vec<Address> {
        self.0.carried_labels().into_iter().map(Address).collect()
    }

    fn run(&self, py: Python, monitor: &mut Monitor) -> PyResult<()> {
        call_engine(py, || self.0.run(monitor)).map(drop)
    }

    /// Plans the job as tasks that run "here", "elsewhere" or "later". Returns `None` if it is finished.
    fn distribute(
        &self,
        py: Python,
        lengths: Vec<Option<BlockLengths>>,
        schedule: &str,
        monitor: &mut Monitor,
    ) -> PyResult<Option<DistributedJob>> {
        let schedule = match schedule {
            "here" => Schedule::Here,
            "later" => Schedule::Later,
            _ => Schedule::Elsewhere,
        };
        Ok(call_engine(py, || self.0.distribute(&lengths, schedule, monitor))?.map(DistributedJob))
    }
}

#[pyfunction]
pub fn update_attrs(py: Python, path: &Address, set: &Bound<PyAny>, removed: Vec<String>) -> PyResult<()> {
    let set = json_object(set)?;
    call_engine(py, || zarramid::update_attrs(&path.0, set, &removed))
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct ConvertRequest<'py> {
    sources: Vec<PyRef<'py, Address>>,
    series: Option<i64>,
    lenient: bool,
    wells: Option<Vec<String>>,
    labels: Vec<(String, PyRef<'py, Address>)>,
    illumination: Option<PyRef<'py, Illumination>>,
}

/// Plans a conversion, runs it unless this is a `dry_run`, and returns the plan as text.
#[pyfunction]
pub fn convert(
    py: Python,
    request: ConvertRequest,
    dest: &Address,
    keywords: &Bound<PyDict>,
    dry_run: bool,
    monitor: &mut Monitor,
) -> PyResult<String> {
    let request = zarramid::Convert {
        sources: request.sources.iter().map(|source| source.0.clone()).collect(),
        series: request
            .series
            .map(usize::try_from)
            .transpose()
            .map_err(|_| PyValueError::new_err("series can't be negative. Count from 0"))?,
        lenient: request.lenient,
        wells: request.wells.as_deref().map(wells).transpose()?,
        labels: request.labels.into_iter().map(|(name, path)| (name, path.0.clone())).collect(),
        illumination: request.illumination.map(|illumination| illumination.0.clone()),
    };
    let options = options(keywords)?;
    call_engine(py, || {
        let plan = request.plan(&dest.0, options, monitor)?;
        let text = plan.to_string();
        if dry_run { Ok(text) } else { plan.run(monitor).map(|_| text) }
    })
}

/// Returns the number of images at `path`, or `None` for a plate or a plain array.
#[pyfunction]
pub fn count_series(py: Python, path: &Address) -> PyResult<Option<usize>> {
    Ok(match call_engine(py, || zarramid::open(&path.0, None))? {
        zarramid::Opened::Images(images) => Some(images.len()),
        _ => None,
    })
}

#[pyfunction]
pub fn pack(
    py: Python,
    store: &Address,
    file: &Address,
    overwrite: bool,
    monitor: &mut Monitor,
) -> PyResult<()> {
    call_engine(py, || zarramid::pack(&store.0, &file.0, overwrite, monitor)).map(drop)
}

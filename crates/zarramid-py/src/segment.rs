//! Segmenting images and plates, here or on a dask scheduler.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use zarramid::distributed::{self, SegmentScheduler, SegmentTasks, deserialize, serialize};
use zarramid::{AxisName, ChannelChoice, Error, Image, Plate, SegmentJob, Segmentation};

use crate::address::Address;
use crate::block_function::{PyBlockFunction, blocks, lengths};
use crate::errors::{call_engine, to_py_err};
use crate::monitor::Monitor;
use crate::ndarray::NdArray;
use crate::options::options;
use crate::plate::wells;
use crate::source::call_for_source;
use crate::values::{dtype, spans};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Settings<'py> {
    wells: Option<Vec<String>>,
    channel: Option<GivenChannel>,
    level: usize,
    blocks: Bound<'py, PyAny>,
    halo: Bound<'py, PyAny>,
    stitch: Option<bool>,
    min_size: u64,
    typestr: String,
    /// Takes an image's address, and returns the source to segment in its place.
    source: Option<Py<PyAny>>,
    scheduler: Option<Py<PyAny>>,
}

#[derive(FromPyObject)]
pub enum GivenChannel {
    Name(String),
    Number(usize),
    List(Vec<GivenChannel>),
}

impl From<GivenChannel> for ChannelChoice {
    fn from(given: GivenChannel) -> Self {
        match given {
            GivenChannel::Name(name) => Self::Name(name),
            GivenChannel::Number(number) => Self::Number(number),
            GivenChannel::List(list) => Self::List(list.into_iter().map(Self::from).collect()),
        }
    }
}

/// Wraps a `zarramid._workflows.dask_segment.SegmentScheduler`.
struct PyScheduler(Py<PyAny>);

impl SegmentScheduler for PyScheduler {
    fn run(&self, image: &Image, tasks: SegmentTasks) -> zarramid::Result<()> {
        let blocks = Vec::from_iter(tasks.blocks.iter().map(|(number, region)| (*number, spans(region))));
        let input = (Address(image.address()), AxisName::spell(tasks.axes), tasks.channels);
        Python::attach(|py| self.0.call1(py, (input, SegmentWorker(tasks.worker), blocks)).map(drop))
            .map_err(Error::external)
    }
}

#[pyclass(frozen, module = "zarramid._core")]
pub struct SegmentWorker(distributed::SegmentWorker);

#[pymethods]
impl SegmentWorker {
    #[new]
    fn unpack(packed: &str) -> PyResult<Self> {
        deserialize(packed).map(Self).map_err(to_py_err)
    }

    fn __getnewargs__(&self) -> (String,) {
        (serialize(&self.0),)
    }

    fn run(&self, py: Python, caller: PyBlockFunction, number: usize, pixels: NdArray) -> PyResult<()> {
        call_engine(py, || self.0.run(&caller, number, pixels.view()?.as_bytes().unwrap_or_default()))
    }

    #[staticmethod]
    fn check_stopped() -> PyResult<()> {
        distributed::SegmentWorker::check_stopped().map_err(to_py_err)
    }
}

/// Segments the image or plate at `path`, and returns whether it was a plate.
#[pyfunction]
pub fn segment(
    py: Python,
    caller: PyBlockFunction,
    path: &Address,
    name: &str,
    given: Settings,
    keywords: &Bound<PyDict>,
    monitor: &mut Monitor,
) -> PyResult<bool> {
    let (mut settings, options) = (Segmentation::default(), options(keywords)?);
    (settings.channel, settings.level, settings.stitch) =
        (given.channel.map(Into::into), given.level, given.stitch);
    settings.blocks = blocks(&given.blocks, Some(path))?;
    settings.halo = (!given.halo.is_none()).then(|| lengths("halo", &given.halo)).transpose()?;
    (settings.dtype, settings.min_size) = (dtype(&given.typestr)?, given.min_size);
    let wells = given.wells.as_deref().map(wells).transpose()?;
    let source =
        given.source.map(|source| move |image: &Image| call_for_source(&source, (Address(image.address()),)));
    let scheduler = given.scheduler.map(PyScheduler);
    call_engine(py, || {
        let job = SegmentJob::new(&caller, name, &settings, options);
        let job = source.iter().fold(job, |job, source| job.with_source(source));
        let job = scheduler.iter().fold(job, |job, scheduler| job.with_scheduler(scheduler));
        match Plate::find_wells(&path.0, wells.as_deref())? {
            Some(plate) => job.run_on_plate(&plate, monitor).map(|_| true),
            None => job.run(&Image::open(&path.0, None)?, monitor).map(|_| false),
        }
    })
}

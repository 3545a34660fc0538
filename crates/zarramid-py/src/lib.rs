//! `zarramid._core`: the glue between the Python package and the engine. `_core.pyi` is its stub.

mod address;
mod block_buffers;
mod block_function;
mod convert;
mod distributed;
mod edit;
mod errors;
mod handles;
mod illumination;
mod job;
mod live;
mod measure;
mod monitor;
mod ndarray;
mod options;
mod pipeline;
mod plate;
mod segment;
mod signals;
mod source;
mod stats;
mod steps;
mod table;
mod thumbnail;
mod values;
mod verify;

use pyo3::prelude::*;

#[pymodule]
mod _core {
    use std::{ffi::OsString, path::PathBuf};

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        address::Address,
        block_function::{CallLimit, Tiling},
        convert::{convert, convert_each, count_series, describe_conversion},
        distributed::{BlockTasks, DistributedJob, Fragment, Worker},
        edit::{remove_labels, remove_table, update_attrs, update_metadata},
        errors::{FormatError, IncompleteError, ZarramidError},
        handles::{Array, Blocks, Cache, Image},
        illumination::{Illumination, correct},
        job::{Job, pack},
        live::{LiveImage, Mosaic},
        measure::{measure, run_measure_task},
        monitor::Monitor,
        pipeline::{Parcel, Pipeline},
        plate::{Plate, PlateJob, PlateSource},
        segment::{SegmentWorker, segment},
        source::Source,
        stats::{Scan, Stats, percentiles},
        steps::{concat, followed_labels, name_axes, project, relabel, select},
        table::Table,
        verify::verify,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn check_label_name(name: &str) -> PyResult<()> {
        zarramid::check_label_name(name).map_err(crate::errors::to_py_err)
    }

    /// Runs the command line and returns its exit code.
    #[pyfunction]
    fn main(py: Python, args: Vec<OsString>, python: Option<PathBuf>) -> u8 {
        py.detach(|| {
            let code = zarramid_cli::run(args, python.as_deref(), crate::signals::is_interrupted);
            // The exit code already reports the interrupt.
            crate::signals::take_raised();
            code
        })
    }
}

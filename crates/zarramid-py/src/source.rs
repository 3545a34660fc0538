//! Python's objects as the engine's sources.

use std::{path::PathBuf, sync::Arc};

use pyo3::prelude::*;
use zarramid::{InMemory, Reader, Receiver, Region, Source as _, SourceInfo};

use crate::errors::{engine, raise};
use crate::ndarray::NdArray;

/// Pixels to write.
#[pyclass(frozen, module = "zarramid._core")]
pub struct Source(pub Arc<dyn zarramid::Source>);

#[pymethods]
impl Source {
    #[staticmethod]
    fn from_path(py: Python, path: PathBuf, series: Option<usize>) -> PyResult<Self> {
        engine(py, || zarramid::open_source(path, series)).map(Self)
    }

    #[staticmethod]
    fn from_numpy(array: NdArray) -> PyResult<Self> {
        let info = InMemory::new(array.view().map_err(raise)?).info().clone();
        Ok(Self(Arc::new(Numpy { array, info })))
    }
}

struct Numpy {
    array: NdArray,
    info: SourceInfo,
}

impl zarramid::Source for Numpy {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(self)
    }
}

impl Reader for &Numpy {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> zarramid::Result<()> {
        (&self.array.view()?).read(region, receive)
    }
}

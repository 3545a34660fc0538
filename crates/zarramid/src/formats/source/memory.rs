//! Pixels that are already in memory.

use super::info::SourceInfo;
use super::traits::{Reader, Receiver, Source};
use crate::base::{DType, Region, Result, View};
use crate::zarr::Description;

const CACHE_LINE: usize = 64;

/// A source over borrowed pixels. The engine reads them in place, and never copies the whole array.
pub struct InMemory<'a> {
    view: View<'a>,
    info: SourceInfo,
}

impl<'a> InMemory<'a> {
    /// Makes a source without metadata.
    pub fn new(view: View<'a>) -> Self {
        let mut info = SourceInfo::new("the array", view.shape(), view.dtype());
        if let Some(axis) = view.fastest_axis() {
            info.efficient_read[axis] = CACHE_LINE / view.dtype().size();
        }
        Self { view, info }
    }

    /// Sets the axes, coordinates and channels.
    pub fn described(mut self, description: Description) -> Self {
        self.info.description = description;
        self
    }
}

impl Source for InMemory<'_> {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(&self.view)
    }
}

/// A source that owns its pixels.
pub(crate) struct Loaded {
    pixels: Vec<u8>,
    info: SourceInfo,
}

impl Loaded {
    /// Takes little-endian `pixels` in C order.
    pub fn new(pixels: Vec<u8>, dtype: DType, shape: &[usize], description: Description) -> Self {
        Self { pixels, info: SourceInfo { description, ..SourceInfo::new("the array", shape, dtype) } }
    }
}

impl Source for Loaded {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(self)
    }
}

impl Reader for &Loaded {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        receive(region, &View::dense(&self.pixels, self.info.dtype, &self.info.shape).part(region))
    }
}

impl Reader for &View<'_> {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        receive(region, &self.part(region))
    }
}

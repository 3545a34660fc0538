//! An array of which nothing is there yet.

use super::{Reader, Receiver, Source, SourceInfo};
use crate::error::{Result, refuse};
use crate::grid::Region;
use crate::pixel::DType;

/// It stands in for the source while an empty image is planned, and is never read.
pub(crate) struct Blank(SourceInfo);

impl Blank {
    pub fn new(origin: impl ToString, shape: &[usize], dtype: DType) -> Self {
        Self(SourceInfo { is_blank: true, ..SourceInfo::new(origin.to_string(), shape, dtype) })
    }
}

impl Source for Blank {
    fn info(&self) -> &SourceInfo {
        &self.0
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(self)
    }
}

impl Reader for &Blank {
    fn read(&mut self, _: &Region, _: &mut Receiver) -> Result<()> {
        refuse!("{}: it has no pixels yet. Write some first", self.0.origin)
    }
}

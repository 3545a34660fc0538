//! A source with a shape and a type, but no pixels.

use crate::base::{DType, Region, Result, refuse};
use crate::formats::{Reader, Receiver, Source, SourceInfo};

/// A placeholder for planning an empty image. It is never read.
pub(crate) struct EmptySource(SourceInfo);

impl EmptySource {
    pub fn new(origin: impl ToString, shape: &[usize], dtype: DType) -> Self {
        Self(SourceInfo { is_blank: true, ..SourceInfo::new(origin.to_string(), shape, dtype) })
    }
}

impl Source for EmptySource {
    fn info(&self) -> &SourceInfo {
        &self.0
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(self)
    }
}

impl Reader for &EmptySource {
    fn read(&mut self, _: &Region, _: &mut Receiver) -> Result<()> {
        refuse!(self.0.origin, "the image has no pixels yet. Write some first")
    }
}

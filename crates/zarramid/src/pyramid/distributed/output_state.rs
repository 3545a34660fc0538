//! What tasks need to know about one output.

use serde::{Deserialize, Serialize};

use super::blocks::{Block, SourceBlocks};
use super::routes::{Owner, Routes};
use crate::base::{DType, Error, ErrorKind, Result, View};
use crate::pyramid::cascade::Sample;
use crate::pyramid::plan::{DisplaySettings, Pyramid};
use crate::zarr::FileSet;

/// One output (the image or one of its label images), and the source that it is made from.
#[derive(Serialize, Deserialize)]
pub(super) struct OutputState {
    pub pyramid: Pyramid,
    /// The source's blocks, with the axes in the stored order.
    pub blocks: SourceBlocks,
    /// The source's name, for error messages.
    pub origin: String,
    /// The source's type and number of axes.
    pub dtype: DType,
    pub rank: usize,
    /// For each stored axis, the source's axis, if it has one.
    pub origins: Vec<Option<usize>>,
    pub display: Option<DisplaySettings>,
    pub gather_bytes: usize,
    /// In a resumed write, the files of level 0 to keep.
    pub finished: Option<FileSet>,
}

impl OutputState {
    pub fn routes(&self) -> Routes<'_> {
        Routes::new(&self.pyramid, &self.blocks, self.gather_bytes)
    }

    pub fn block(&self, number: usize) -> Block {
        let (index, ranges) =
            (self.blocks.index(number), Vec::from_iter(self.blocks.region(number).ranges()));
        let stored = (0..self.rank).map(|own| self.origins.iter().position(|&origin| origin == Some(own)));
        Block {
            index: stored.clone().map(|axis| axis.map_or(0, |axis| index[axis])).collect(),
            region: stored.map(|axis| axis.map_or(0..1, |axis| ranges[axis].clone())).collect(),
        }
    }

    /// Returns the block that a task needs from the source, if any.
    pub fn unfinished_block(&self, task: Owner) -> Option<Block> {
        match task {
            Owner::Block(number) if !self.is_finished(number) => Some(self.block(number)),
            _ => None,
        }
    }

    /// Whether the block lies entirely in finished files, and so need not be computed.
    fn is_finished(&self, number: usize) -> bool {
        let files = self.pyramid.levels[0].layout.file_grid();
        self.finished.as_ref().is_some_and(|finished| finished.covers(&files, &self.blocks.region(number)))
    }

    pub fn sample(&self) -> Option<Sample> {
        self.display.as_ref().map(|display| Sample::new(&self.pyramid.levels[0].layout, display))
    }

    /// Checks that `pixels` have the shape and type that the source declared for this block.
    pub fn check(&self, number: usize, pixels: &View) -> Result<()> {
        let Block { region, .. } = self.block(number);
        let (shape, dtype) = (pixels.shape(), pixels.dtype());
        let (kind, problem) = if shape != region.shape() {
            let remedy = "Return blocks of the declared shape, or correct the declared chunks";
            (ErrorKind::Invalid, format!("has shape {shape:?}, not {:?}. {remedy}", region.shape()))
        } else if dtype != self.dtype {
            let remedy = "Return blocks of the declared type, or correct the declared dtype";
            (ErrorKind::Type, format!("is {dtype}, not {}. {remedy}", self.dtype))
        } else {
            return Ok(());
        };
        Err(Error::new(kind, format!("the block at {region} {problem}")).at(&self.origin))
    }
}

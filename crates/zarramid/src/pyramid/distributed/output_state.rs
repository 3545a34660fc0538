//! One output as its tasks see it.

use serde::{Deserialize, Serialize};

use super::blocks::{Block, SourceBlocks};
use super::routes::Routes;
use crate::base::{DType, Error, ErrorKind, Result, View};
use crate::pyramid::cascade::Sample;
use crate::pyramid::plan::{Display, Pyramid};
use crate::zarr::FileSet;

/// One output, and the source that it is made from.
#[derive(Serialize, Deserialize)]
pub(super) struct OutputState {
    pub pyramid: Pyramid,
    /// With the axes in the stored order.
    pub blocks: SourceBlocks,
    /// The source's name, type and number of axes, and for each stored axis the source's.
    pub origin: String,
    pub dtype: DType,
    pub rank: usize,
    pub origins: Vec<Option<usize>>,
    pub display: Option<Display>,
    pub gather_bytes: usize,
    /// If a write is continued: the files of level 0 that stay.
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

    /// Whether the block is all in finished files, and so need not be computed.
    pub fn is_finished(&self, number: usize) -> bool {
        let files = self.pyramid.levels[0].layout.file_grid();
        self.finished.as_ref().is_some_and(|finished| finished.covers(&files, &self.blocks.region(number)))
    }

    pub fn sample(&self) -> Option<Sample> {
        self.display.as_ref().map(|display| Sample::new(&self.pyramid.levels[0].layout, display))
    }

    /// Refuses pixels that aren't what the source said that this block would be.
    pub fn check(&self, number: usize, pixels: &View) -> Result<()> {
        let Block { region, .. } = self.block(number);
        let (kind, problem) = if pixels.shape() != region.shape() {
            (
                ErrorKind::Invalid,
                format!(
                    "has shape {:?}, not {:?}. Return that shape, or declare the chunks that it has",
                    pixels.shape(),
                    region.shape()
                ),
            )
        } else if pixels.dtype() != self.dtype {
            (
                ErrorKind::Type,
                format!(
                    "is {}, not {}. Return that type, or declare the dtype that it has",
                    pixels.dtype(),
                    self.dtype
                ),
            )
        } else {
            return Ok(());
        };
        Err(Error::new(kind, format!("the block at {region} {problem}")).at(&self.origin))
    }
}

//! Calls a segmentation's function on one block, in any process, and saves the result.

use serde::{Deserialize, Serialize};

use super::block_labels::BlockLabels;
use crate::base::{DType, ErrorKind, Region, Result, View, Workers};
use crate::ops::{BlockFunction, BlockPosition, Tiling, invalid_result};
use crate::workflows::open::Image;
use crate::zarr::{AxisName, StagingDir};

/// Runs the blocks of a segmentation on an outside scheduler, such as dask.
pub trait SegmentScheduler: Sync {
    /// Has [`SegmentWorker::run`] called for each of `tasks.blocks` of `image`, and returns once all are done.
    ///
    /// Meanwhile, call [`SegmentWorker::check_stopped`] now and then on the same thread.
    fn run(&self, image: &Image, tasks: SegmentTasks) -> Result<()>;
}

/// The blocks that a [`SegmentScheduler`] has to run.
#[non_exhaustive]
pub struct SegmentTasks {
    /// Send it to other processes with [`serialize`](crate::distributed::serialize).
    pub worker: SegmentWorker,
    /// The names of the axes of the image's level, or of the source in its place.
    pub axes: Vec<AxisName>,
    /// The indices to select on the c axis, unless all are taken.
    pub channels: Option<Vec<usize>>,
    /// The number of each block, and the region of that selection that it needs.
    pub blocks: Vec<(usize, Region)>,
}

/// What a process needs to segment blocks for a [`SegmentScheduler`].
#[derive(Serialize, Deserialize)]
pub struct SegmentWorker {
    pub(super) blocks: InputBlocks,
    pub(super) staging_dir: StagingDir,
}

/// The blocks of a segmentation, and how the function gets each.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct InputBlocks {
    /// On the axes without c.
    pub tiling: Tiling,
    /// The position and the length of the c axis, if the input has one.
    pub channel_axis: Option<(usize, usize)>,
    pub shows_channels: bool,
    pub dtype: DType,
}

impl InputBlocks {
    pub fn with_channels(&self, region: &Region) -> Region {
        self.channel_axis.map_or_else(|| region.clone(), |(axis, count)| region.with_axis(axis, 0..count))
    }

    /// Returns the region of the input that a block needs.
    pub fn input(&self, number: usize) -> Region {
        self.with_channels(&self.tiling.position(number).outer)
    }

    /// Calls `function` with `pixels`, which are those of the block's [`input`](Self::input) in C order.
    pub fn segment(&self, function: &dyn BlockFunction, number: usize, pixels: &[u8]) -> Result<BlockLabels> {
        let (position, mut result) = (self.tiling.position(number), None);
        let mut given = position.clone();
        if self.shows_channels {
            given = BlockPosition {
                region: self.with_channels(&given.region),
                outer: self.input(number),
                ..given
            };
        }
        function.call(&given, &View::new(pixels, self.dtype, given.outer.shape())?, &mut |labels| {
            result = Some(BlockLabels::new(&self.tiling, &position, labels)?);
            Ok(())
        })?;
        result.ok_or_else(|| invalid_result(ErrorKind::Invalid, &position, "nothing. Return labels".into()))
    }
}

impl SegmentWorker {
    /// Segments the block `number`, and saves its labels. `pixels` are those of its region, little-endian and in C order.
    pub fn run(&self, function: &dyn BlockFunction, number: usize, pixels: &[u8]) -> Result<()> {
        self.staging_dir.check()?;
        let labels = self.blocks.segment(function, number, pixels)?;
        labels.save(&self.staging_dir.block_file(number), &self.staging_dir.workspace)
    }

    /// Fails if the segmentation whose scheduler runs on this thread has been stopped, as by Ctrl-C.
    pub fn check_stopped() -> Result<()> {
        Workers::unless_stopped(|| Ok(()))
    }
}

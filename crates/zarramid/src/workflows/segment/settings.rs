//! The settings of a segmentation.

use crate::base::{DType, Result, refuse};
use crate::formats::SourceInfo;
use crate::ops::BlockLayout;
use crate::zarr::PerAxis;

/// The settings of [`segment`](crate::segment): which pixels the function gets, and in which blocks.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Segmentation {
    /// The channels to pass to the function. A single one has no c axis. Default: all channels.
    pub channel: Option<ChannelChoice>,
    /// The level to segment. The label image starts at this resolution.
    pub level: usize,
    /// The blocks, on the image's axes without c. A table is always read from the segmented image.
    ///
    /// If no length is given for z, blocks span as much of z as the memory budget allows.
    pub blocks: Option<BlockLayout>,
    /// The overlap between blocks, on the image's axes without c.
    ///
    /// Default: 32 on each axis that is split into blocks longer than 1, and 0 for blocks from a table.
    pub halo: Option<PerAxis<i64>>,
    /// Whether an object that crosses a block border gets one id. Default: yes, with a halo and no table.
    pub stitch: Option<bool>,
    /// The type of the stored ids.
    pub dtype: DType,
    /// The most calls of the function that run at once.
    pub concurrency: Option<i64>,
    /// Objects with fewer pixels than this, once they are stitched, are dropped.
    pub min_size: u64,
}

/// One or some of an image's channels.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ChannelChoice {
    /// The channel's index, from 0.
    Number(usize),
    /// The channel's label, or else its `wavelength_id`.
    Name(String),
    /// These channels, in this order.
    List(Vec<ChannelChoice>),
}

impl ChannelChoice {
    /// Returns the index of each chosen channel of a source.
    pub(crate) fn numbers_in(&self, info: &SourceInfo) -> Result<Vec<usize>> {
        let count = info.description.channel_count(&info.shape);
        match self {
            Self::Number(number) if *number < count => Ok(vec![*number]),
            Self::Number(number) => {
                refuse!("the image has no channel {number}. Give one from 0 to {}", count.saturating_sub(1))
            }
            Self::Name(name) => info.description.find_channel(name, &info.shape).map(|number| vec![number]),
            Self::List(list) if list.is_empty() => {
                refuse!("the list of channels is empty. Name one, or leave it out")
            }
            Self::List(list) => {
                Ok(list.iter().map(|one| one.numbers_in(info)).collect::<Result<Vec<_>>>()?.concat())
            }
        }
    }
}

impl Default for Segmentation {
    fn default() -> Self {
        Self {
            channel: None,
            level: 0,
            blocks: None,
            halo: None,
            stitch: None,
            dtype: DType::UInt32,
            concurrency: None,
            min_size: 0,
        }
    }
}

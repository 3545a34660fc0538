//! The settings of a segmentation.

use crate::base::{DType, Result, refuse};
use crate::formats::Source;
use crate::ops::BlockLayout;
use crate::workflows::open::Image;
use crate::zarr::PerAxis;

/// The settings of [`segment`](crate::segment): which pixels the function gets, and in which blocks.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Segmentation {
    /// The channel to pass to the function, without the c axis. Default: all channels.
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
}

/// One of an image's channels.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ChannelChoice {
    /// The channel's index, from 0.
    Number(usize),
    /// The channel's label, or else its `wavelength_id`.
    Name(String),
}

impl Segmentation {
    /// Returns the index of the chosen channel in `image`, or `None` if all channels are used.
    pub(crate) fn channel_in(&self, image: &Image) -> Result<Option<usize>> {
        let (path, names) = (image.path().display(), image.description().channel_labels(&image.info().shape));
        match &self.channel {
            None => Ok(None),
            Some(ChannelChoice::Number(number)) if *number < names.len() => Ok(Some(*number)),
            Some(ChannelChoice::Number(number)) => {
                refuse!(
                    path,
                    "the image has no channel {number}. Give one from 0 to {}",
                    names.len().saturating_sub(1)
                )
            }
            Some(ChannelChoice::Name(name)) => {
                let channels = &image.description().channels;
                let by_wavelength = || channels.iter().position(|own| own.wavelength_id() == Some(name));
                match names.iter().position(|own| own == name).or_else(by_wavelength) {
                    None => {
                        refuse!(path, "the image has no channel {name:?}, only {names:?}. Name one of those")
                    }
                    number => Ok(number),
                }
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
        }
    }
}

//! The settings of a segmentation.

use crate::base::{DType, Result, refuse};
use crate::formats::Source;
use crate::ops::BlockLayout;
use crate::workflows::open::Image;
use crate::zarr::PerAxis;

/// What is segmented, and in which blocks.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Segmentation {
    /// The one channel that the function gets, without the c axis. By default it gets all.
    pub channel: Option<ChannelChoice>,
    /// The level that the function gets, and that the labels start at.
    pub level: usize,
    /// On the image's axes without c. A table is the image's own, whatever path it is given with.
    /// By default, and on axes that a mapping leaves out, they reach through z as far as the memory budget allows.
    pub blocks: Option<BlockLayout>,
    /// On the image's axes without c. By default 32 on each axis that is cut into blocks longer than 1, and none for a table.
    pub halo: Option<PerAxis<i64>>,
    /// Whether an object that crosses a border gets one id. By default it does if there is a halo, and no table.
    pub stitch: Option<bool>,
    /// The type of the stored ids.
    pub dtype: DType,
    /// The most calls that run at once.
    pub concurrency: Option<i64>,
}

/// One of an image's channels.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ChannelChoice {
    /// From 0.
    Number(usize),
    /// Its label, or else its `wavelength_id`.
    Name(String),
}

impl Segmentation {
    /// The number of its channel, if it has one, in `image`.
    pub(crate) fn channel_in(&self, image: &Image) -> Result<Option<usize>> {
        let (path, names) = (image.path().display(), image.description().channel_labels(&image.info().shape));
        match &self.channel {
            None => Ok(None),
            Some(ChannelChoice::Number(number)) if *number < names.len() => Ok(Some(*number)),
            Some(ChannelChoice::Number(number)) => {
                refuse!(
                    path,
                    "it has no channel {number}. Give one from 0 to {}",
                    names.len().saturating_sub(1)
                )
            }
            Some(ChannelChoice::Name(name)) => match names.iter().position(|own| own == name).or_else(|| {
                image.description().channels.iter().position(|own| own.wavelength_id() == Some(name))
            }) {
                None => refuse!(path, "it has no channel {name:?}, only {names:?}. Name one of those"),
                number => Ok(number),
            },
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

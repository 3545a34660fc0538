//! An image that is stored as one array for each time point and channel.

use std::collections::HashSet;
use std::sync::Arc;

use super::compositor::{TiledSource, Tiles};
use crate::base::{Error, Fill, Region, Result, volume};
use crate::formats::cached::cached;
use crate::formats::source::{Receiver, Source, SourceInfo};

type OpenVolume = dyn Fn(usize, usize) -> Result<Arc<dyn Source>> + Send + Sync;

/// The volumes of an image with the axes tczyx. Each is opened when it is read, since there can be very many.
pub(crate) struct Volumes {
    /// Opens the volume of a time point and a channel. It may be padded beyond the image.
    open: Box<OpenVolume>,
    /// The time points and channels that were never recorded.
    missing: HashSet<[usize; 2]>,
    /// The image's shape and type.
    info: SourceInfo,
}

impl Volumes {
    /// Takes the type and the blocks from the first volume.
    pub fn source(
        origin: String,
        shape: [usize; 5],
        missing: HashSet<[usize; 2]>,
        open: impl Fn(usize, usize) -> Result<Arc<dyn Source>> + Send + Sync + 'static,
    ) -> Result<TiledSource<Self>> {
        let first = Region::whole(&shape[..2]).indices().find(|at| !missing.contains(&at[..]));
        let Some(first) = first.filter(|_| (1..isize::MAX as usize / 8).contains(&volume(&shape))) else {
            return Err(Error::damaged(
                origin,
                format_args!("it has no pixels for an image of shape {shape:?}"),
            ));
        };
        let first = open(first[0], first[1])?;
        let model = first.info();
        let mut info = SourceInfo::new(origin, &shape, model.dtype);
        let tiles = Self { open: Box::new(open), missing, info: info.clone() };
        tiles.check(model)?;
        for axis in 0..3 {
            info.block[2 + axis] = model.block[axis].min(shape[2 + axis]);
            info.efficient_read[2 + axis] = model.efficient_read[axis];
        }
        info.reader_memory = model.reader_memory;
        Ok(TiledSource { fill: Fill::from_bits(info.dtype, 0), tiles, info })
    }

    fn check(&self, volume: &SourceInfo) -> Result<()> {
        let (shape, dtype) = (&self.info.shape[2..], self.info.dtype);
        if volume.dtype == dtype && volume.shape.len() == 3 && Region::whole(shape).is_within(&volume.shape) {
            return Ok(());
        }
        let problem = format_args!(
            "it has {:?} pixels of {}, but its image has {shape:?} of {dtype}. Convert this array on its own",
            volume.shape, volume.dtype
        );
        Err(Error::format(&volume.origin, problem))
    }
}

impl Tiles for Volumes {
    fn rank(&self) -> usize {
        3
    }

    fn touching(&self, index: &[usize], _: &Region) -> Vec<(usize, Region)> {
        let tile = (index[0] * self.info.shape[1] + index[1], Region::whole(&self.info.shape[2..]));
        Vec::from_iter((!self.missing.contains(index)).then_some(tile))
    }

    fn reader(&self) -> impl FnMut(usize, &Region, &mut Receiver) -> Result<()> {
        let (channels, mut last) = (self.info.shape[1], None);
        move |number, part, receive| {
            let volume = cached(&mut last, number, || (self.open)(number / channels, number % channels))?;
            self.check(volume.info())?;
            volume.reader().read(part, receive)
        }
    }
}

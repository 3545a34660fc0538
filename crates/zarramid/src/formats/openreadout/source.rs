//! One image of a dataset that OpenReadout has opened.

use std::sync::Arc;

use openreadout_core::{Dataset, FormatReader, ImageInfo, Input, PixelType, PlaneIndex};
use parking_lot::Mutex;

use super::files::call;
use crate::base::{DType, Error, Grid, Region, Result, View, volume, with_workers};
use crate::formats::picture::MAX_TILE_BYTES;
use crate::formats::source::{Reader, Receiver, Source, SourceInfo};
use crate::storage::Location;

/// What a reader of tiled images keeps of the tiles that it has decoded.
const TILE_CACHE_BYTES: usize = 64 << 20;

/// A tiled image is read in squares of about this side.
const SIDE: usize = 2048;

/// The open handles of one file. A handle serves one thread at a time, so there are as many as were busy at once.
pub(super) struct ReadoutHandles {
    pub reader: &'static dyn FormatReader,
    pub input: Input,
    pub location: Location,
    pub idle: Mutex<Vec<Box<dyn Dataset>>>,
}

impl ReadoutHandles {
    pub fn with<T>(&self, work: impl FnOnce(&mut dyn Dataset) -> openreadout_core::Result<T>) -> Result<T> {
        let idle = self.idle.lock().pop();
        let mut handle =
            idle.map_or_else(|| call(&self.location, || self.reader.open_input(&self.input)), Ok)?;
        let result = call(&self.location, || work(&mut *handle))?;
        self.idle.lock().push(handle);
        Ok(result)
    }
}

/// An image with the axes tczyx. Each sample of a colour pixel is a channel.
pub(super) struct ReadoutSource {
    handles: Arc<ReadoutHandles>,
    image: u32,
    /// The parts that are read in one call: a plane with its samples, or some of its tiles.
    parts: Grid,
    info: SourceInfo,
}

pub(super) fn shape_of(image: &ImageInfo) -> [usize; 5] {
    let channels = image.size_c.saturating_mul(image.samples_per_pixel);
    [image.size_t, channels, image.size_z, image.size_y, image.size_x].map(|len| len as usize)
}

pub(super) fn dtype_of(image: &ImageInfo) -> Option<DType> {
    Some(match image.pixel_type {
        PixelType::Int8 => DType::Int8,
        PixelType::Int16 => DType::Int16,
        PixelType::Int32 => DType::Int32,
        PixelType::Uint8 => DType::UInt8,
        PixelType::Uint16 => DType::UInt16,
        PixelType::Uint32 => DType::UInt32,
        PixelType::Float => DType::Float32,
        PixelType::Double => DType::Float64,
        _ => return None,
    })
}

impl ReadoutSource {
    pub fn new(handles: Arc<ReadoutHandles>, image: &ImageInfo, files: Vec<Location>) -> Result<Self> {
        let (origin, shape) = (&handles.location, shape_of(image));
        let dtype = dtype_of(image)
            .ok_or_else(|| Error::format(origin, "its pixel type is not read. Export it as an OME-TIFF"))?;
        let tile = image.resolution_levels.first().and_then(|level| level.tile_height.zip(level.tile_width));
        let [height, width] =
            tile.map_or([shape[3], shape[4]], |(height, width)| [height, width].map(|side| side as usize));
        let block = [1, image.samples_per_pixel as usize, 1, height.min(shape[3]), width.min(shape[4])];
        let block_bytes = volume(&[block[1], height, width, dtype.size()]);
        if !(1..=MAX_TILE_BYTES).contains(&block_bytes)
            || !(1..isize::MAX as usize / 8).contains(&volume(&shape))
        {
            return Err(Error::damaged(
                origin,
                format_args!("it claims an image of shape {shape:?} in parts of {height} x {width}"),
            ));
        }
        let side = |tile: usize| (SIDE / tile).max(1) * tile;
        let parts =
            Grid::new(&shape, &[1, block[1], 1, side(block[3]).min(shape[3]), side(block[4]).min(shape[4])]);
        let info = SourceInfo {
            files,
            block: block.into(),
            reader_memory: 3 * volume(&parts.cell) * dtype.size() + tile.map_or(0, |_| TILE_CACHE_BYTES),
            ..SourceInfo::new(origin.to_string(), &shape, dtype)
        };
        Ok(Self { handles, image: image.index, parts, info })
    }

    /// Reads the rows and columns of `part`, with all samples of its plane.
    fn read_part(&self, part: &Region) -> Result<Vec<u8>> {
        let [t, c, z, y, x] = std::array::from_fn(|axis| part.start[axis] as u32);
        let plane = PlaneIndex { t, z, c: c / self.parts.cell[1] as u32 };
        let window =
            openreadout_core::Region { x, y, width: part.shape[4] as u32, height: part.shape[3] as u32 };
        let read = || Ok(self.handles.with(|handle| handle.read_region(self.image, plane, 0, window))?.data);
        // Readers use rayon. Outside our threads they would start its global pool, which a fork breaks.
        if rayon::current_thread_index().is_some() { read() } else { with_workers(1, 0, &mut (), |_| read()) }
    }
}

impl Source for ReadoutSource {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(self)
    }
}

impl Reader for &ReadoutSource {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        let (samples, dtype) = (self.parts.cell[1], self.info.dtype);
        for part in self.parts.clone().split(region.clone()) {
            let first = part.start[1] / samples * samples;
            let stored = part.with_range(1, first..first + samples);
            let bytes = self.read_part(&stored)?;
            let pixels = View::new(&bytes, dtype, &[1, 1, part.shape[3], part.shape[4], samples])
                .map_err(|_| Error::damaged(&self.info.origin, "its planes differ in size or type"))?;
            receive(&part, &pixels.permuted(&[0, 4, 1, 2, 3]).part(&part.relative_to(&stored)))?;
        }
        Ok(())
    }
}

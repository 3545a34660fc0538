//! Reads the tiles of one series.

use std::sync::Arc;

use crate::base::{Buffer, ByteOrder, DType, Fill, Region, Result};
use crate::formats::acquisition::Acquisition;
use crate::formats::input_file::InputFile;
use crate::formats::raw::{PIECE_BYTES, RawPixels, efficient_read};
use crate::formats::source::{Receiver, Source, SourceInfo};
use crate::formats::tiles::{TileIndex, TiledSource, Tiles};
use crate::zarr::AxisName;

/// The tiles of an image with the axes tczyx. Each holds one channel.
#[derive(Clone)]
pub(super) struct LifTiles {
    pub file: Arc<InputFile>,
    pub index: Arc<TileIndex>,
    /// The offset of each tile's first pixel.
    pub offsets: Arc<[u64]>,
    pub strides: [usize; 5],
    pub dtype: DType,
}

impl LifTiles {
    /// Returns each tile of a mosaic, with its `channels`, as an image of its own.
    pub fn separate(
        &self,
        channels: usize,
        whole: &Acquisition,
        series: usize,
    ) -> Result<Vec<Arc<dyn Source>>> {
        let open = |(number, offsets): (usize, &[u64])| {
            let first = self.index.place(number * channels);
            let places = (0..channels).map(|c| self.index.place(number * channels + c).relative_to(first));
            let index = TileIndex::new(&*self.file, places.collect())?;
            let tile =
                Self { file: self.file.clone(), index: index.into(), offsets: offsets.into(), ..*self };
            Ok(whole.of_part(&first.start).into_image(tile.into_source(), AxisName::ALL, series))
        };
        self.offsets.chunks(channels).enumerate().map(open).collect()
    }
    pub fn into_source(self) -> TiledSource<Self> {
        let runs = efficient_read(&self.strides).into_iter().zip(self.index.tile_shape());
        let info = SourceInfo {
            files: vec![self.file.location.clone()],
            efficient_read: runs.map(|(run, &len)| run.min(len)).collect(),
            reader_memory: PIECE_BYTES,
            ..SourceInfo::new(self.file.to_string(), self.index.shape(), self.dtype)
        };
        TiledSource { fill: Fill::from_bits(self.dtype, 0), tiles: self, info }
    }
}

impl Tiles for LifTiles {
    fn rank(&self) -> usize {
        5
    }

    fn touching(&self, _: &[usize], area: &Region) -> Vec<(usize, Region)> {
        self.index.touching(area)
    }

    fn reader(&self) -> impl FnMut(usize, &Region, &mut Receiver) -> Result<()> {
        let (Self { file, strides, dtype, .. }, mut buffer) = (self, Buffer::default());
        move |number, part, receive| {
            let pixels = RawPixels {
                file,
                offset: self.offsets[number],
                strides,
                dtype: *dtype,
                order: ByteOrder::Little,
            };
            pixels.read(part, &mut buffer, receive)
        }
    }
}

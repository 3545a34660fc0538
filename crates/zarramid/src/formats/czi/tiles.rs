//! Reads the subblocks of one image.

use std::sync::Arc;

use openreadout_codecs as codecs;

use super::file::{CziFile, SubblockData};
use super::subblock::Subblock;
use crate::base::Fill;
use crate::base::catch_panic;
use crate::base::{Buffer, ByteOrder, DType, Error, Region, Result, View};
use crate::formats::acquisition::Acquisition;
use crate::formats::cached::cached;
use crate::formats::input_file::InputFile;
use crate::formats::picture::{MAX_TILE_BYTES, PictureCodec};
use crate::formats::raw::{PIECE_BYTES, RawPixels, efficient_read, read_reordered};
use crate::formats::source::Source;
use crate::formats::source::{Receiver, SourceInfo};
use crate::formats::tiles::TiledSource;
use crate::formats::tiles::{TileIndex, Tiles};
use crate::kernels::{DecodeStep, Decoder};
use crate::zarr::AxisName;

#[derive(Clone, Copy, PartialEq, Eq)]
enum CziCompression {
    None,
    Lzw,
    Zstd,
    /// zstd after a short header, which says whether the low bytes were stored before the high ones.
    ZstdWithHeader,
    /// Several pieces, each compressed with zstd or LZ4.
    Chunked,
    Picture(PictureCodec),
}

impl CziCompression {
    fn of(subblock: &Subblock, file: &InputFile) -> Result<Self> {
        Ok(match subblock.compression {
            0 => Self::None,
            1 => Self::Picture(PictureCodec::Jpeg),
            2 => Self::Lzw,
            4 => Self::Picture(PictureCodec::JpegXr),
            5 => Self::Zstd,
            6 => Self::ZstdWithHeader,
            7 => Self::Chunked,
            code => {
                let problem = format_args!(
                    "its compression {code} is not read. Save it again in ZEN, with zstd or none"
                );
                return Err(Error::format(file, problem));
            }
        })
    }
}

/// The tiles of an image with the axes tczyx.
#[derive(Clone)]
pub(super) struct CziTiles {
    pub file: Arc<CziFile>,
    pub subblocks: Arc<[Subblock]>,
    pub index: Arc<TileIndex>,
    pub dtype: DType,
    /// The place of each channel in a stored pixel.
    pub samples: &'static [usize],
}

impl CziTiles {
    pub fn into_source(self) -> Result<TiledSource<Self>> {
        Ok(TiledSource { info: self.info()?, fill: Fill::from_bits(self.dtype, 0), tiles: self })
    }

    /// Returns each tile of a mosaic, with all its planes, as an image of its own.
    pub fn separate(&self, whole: &Acquisition, series: usize) -> Result<Vec<Arc<dyn Source>>> {
        let numbers = Vec::from_iter(0..self.subblocks.len());
        let open = |numbers: &[usize]| {
            let places = || numbers.iter().map(|&number| self.index.place(number));
            let hull = places().fold(self.index.place(numbers[0]).clone(), |hull, place| hull.hull(place));
            if hull.shape[..2] != self.index.shape()[..2]
                || places().map(Region::volume).sum::<usize>() != hull.volume()
            {
                let tile = self.subblocks[numbers[0]].tile;
                let problem = format_args!(
                    "its tile {tile} lacks planes, or moves between them. Convert it without fusing"
                );
                return Err(Error::format(&self.file.main, problem));
            }
            let index =
                TileIndex::new(&self.file.main, places().map(|place| place.relative_to(&hull)).collect())?;
            let subblocks = numbers.iter().map(|&number| self.subblocks[number].clone()).collect();
            let tile = Self { subblocks, index: index.into(), ..self.clone() };
            Ok(whole.of_part(&hull.start).into_image(tile.into_source()?, AxisName::ALL, series))
        };
        numbers.chunk_by(|&a, &b| self.subblocks[a].tile == self.subblocks[b].tile).map(open).collect()
    }
    /// Returns the image's shape and how to read it best. Fails if some tile can't be decoded.
    fn info(&self) -> Result<SourceInfo> {
        let file = &self.file.main;
        let mut info = SourceInfo::new(file.to_string(), self.index.shape(), self.dtype);
        let (mut stored, mut is_raw) = (0, true);
        for (number, subblock) in self.subblocks.iter().enumerate() {
            let (compression, bytes) = (CziCompression::of(subblock, file)?, self.bytes_of(number));
            let memory = match compression {
                CziCompression::None => {
                    stored += bytes as u128;
                    self.file.part(subblock.part).check_range(subblock.offset, bytes as u64, "a tile")?;
                    PIECE_BYTES.min(bytes)
                }
                _ if bytes > MAX_TILE_BYTES => {
                    return Err(Error::format(
                        file,
                        "compressed tiles above 1 GiB are not read. Save it uncompressed",
                    ));
                }
                CziCompression::Picture(_) => PictureCodec::memory(bytes),
                _ => Decoder::memory(bytes),
            };
            is_raw &= compression == CziCompression::None;
            info.reader_memory = info.reader_memory.max(memory);
        }
        info.files = self.file.locations();
        if info.files.len() == 1 && stored > file.len.into() {
            return Err(file.damaged(format_args!("it has {} bytes, but its tiles need {stored}", file.len)));
        }
        if is_raw {
            info.block[1] = self.samples.len();
            info.efficient_read[4] =
                efficient_read(&[self.samples.len() * self.dtype.size()])[0].min(self.index.tile_shape()[4]);
        } else {
            self.index.ask_for_whole_tiles(&mut info);
        }
        Ok(info)
    }

    fn bytes_of(&self, number: usize) -> usize {
        self.index.place(number).volume().saturating_mul(self.dtype.size())
    }
}

impl Tiles for CziTiles {
    fn rank(&self) -> usize {
        5
    }

    fn touching(&self, _: &[usize], area: &Region) -> Vec<(usize, Region)> {
        self.index.touching(area)
    }

    fn reader(&self) -> impl FnMut(usize, &Region, &mut Receiver) -> Result<()> {
        let mut reader =
            CziReader { tiles: self, last: None, buffer: Buffer::default(), decoder: Decoder::default() };
        move |number, part, receive| reader.read(number, part, receive)
    }
}

/// Where the pixels of the subblock that was read last are.
enum SubblockPixels {
    InFile(u64),
    InDecoder,
    Decoded(Vec<u8>),
    /// Decoded by a picture codec, which puts red first, and may have padded the rows to this length.
    Picture(Vec<u8>, usize),
}

struct CziReader<'a> {
    tiles: &'a CziTiles,
    last: Option<(usize, SubblockPixels)>,
    buffer: Buffer,
    decoder: Decoder,
}

impl CziReader<'_> {
    fn read(&mut self, number: usize, part: &Region, receive: &mut Receiver) -> Result<()> {
        let Self { tiles, last, buffer, decoder } = self;
        let (subblock, dtype) = (&tiles.subblocks[number], tiles.dtype);
        let (file, mut strides) =
            (tiles.file.part(subblock.part), subblock.strides(dtype, tiles.samples.len()));
        let (bytes, samples) = match cached(last, number, || decode(tiles, number, decoder))? {
            &mut SubblockPixels::InFile(offset) => {
                let pixels = RawPixels { file, offset, strides: &strides, dtype, order: ByteOrder::Little };
                return read_reordered(tiles.samples, 1, part, receive, |part, receive| {
                    pixels.read(part, buffer, receive)
                });
            }
            SubblockPixels::InDecoder => (decoder.output(), tiles.samples),
            SubblockPixels::Decoded(bytes) => (&bytes[..], tiles.samples),
            SubblockPixels::Picture(bytes, stride) => {
                strides[3] = *stride;
                (&bytes[..], &[][..])
            }
        };
        let strides = Vec::from_iter(strides.iter().map(|&stride| stride as isize));
        let whole =
            View::strided(bytes, 0, dtype, &tiles.index.place(number).shape, &strides).map_err(|_| {
                file.damaged(format_args!("the tile at byte {} holds too few pixels", subblock.offset))
            })?;
        read_reordered(samples, 1, part, receive, |part, receive| receive(part, &whole.part(part)))
    }
}

fn decode(tiles: &CziTiles, number: usize, decoder: &mut Decoder) -> Result<SubblockPixels> {
    let (subblock, expected, size) = (&tiles.subblocks[number], tiles.bytes_of(number), tiles.dtype.size());
    let (file, SubblockData { mut offset, mut len, .. }) =
        (tiles.file.part(subblock.part), tiles.file.locate(subblock)?);
    let damaged = |cause: &str| {
        file.damaged(format_args!("the tile at byte {} can't be decoded: {cause}", subblock.offset))
    };
    let compression = CziCompression::of(subblock, file)?;
    let mut steps = &[DecodeStep::Zstd][..];
    match compression {
        CziCompression::None if len < expected as u64 => return Err(damaged("it holds too few pixels")),
        CziCompression::None => return Ok(SubblockPixels::InFile(offset)),
        _ if len > 2 * Decoder::bound(expected) as u64 => {
            return Err(damaged("it is far longer than its pixels"));
        }
        CziCompression::ZstdWithHeader => {
            let header = file.read_metadata(offset, len.min(3), "a tile")?;
            match header[..] {
                [3, 1, flags] if flags & 1 == 1 && size == 2 => {
                    steps = &[DecodeStep::Shuffle(2), DecodeStep::Zstd]
                }
                [1, _, _] | [3, 1, _] => {}
                _ => return Err(damaged("its zstd header is unknown")),
            }
            (offset, len) = (offset + u64::from(header[0]), len - u64::from(header[0]));
        }
        _ => {}
    }
    let stored = decoder.input(len as usize);
    file.read_at(offset, stored)?;
    let whole = |decode: &dyn Fn() -> codecs::Result<Vec<u8>>| {
        catch_panic(decode)?.map(SubblockPixels::Decoded).map_err(|error| error.to_string())
    };
    let decoded = match compression {
        CziCompression::Picture(codec) => {
            let [.., height, width] = subblock.shape.map(|len| len as usize);
            let picture = codec.decode(stored, [height, width, tiles.samples.len()], tiles.dtype);
            picture.map(|picture| SubblockPixels::Picture(picture.bytes, picture.stride))
        }
        CziCompression::Lzw => whole(&|| codecs::lzw_decode(stored, expected)),
        CziCompression::Chunked => whole(&|| codecs::chunked_decode(stored, expected, size)),
        _ => decoder.decode(steps, expected).map(|_| SubblockPixels::InDecoder),
    };
    decoded.map_err(|cause| damaged(&cause))
}

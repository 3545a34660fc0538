//! Reads the frames of one series.

use std::sync::Arc;

use openreadout_nd2::Attributes;

use super::file::Nd2File;
use crate::base::{Buffer, ByteOrder, DType, Error, Fill, Region, Result, View};
use crate::formats::cached::cached;
use crate::formats::dimensions::Dimensions;
use crate::formats::picture::MAX_TILE_BYTES;
use crate::formats::raw::{PIECE_BYTES, RawPixels, efficient_read, extent, read_reordered};
use crate::formats::source::{Receiver, SourceInfo};
use crate::formats::tiles::{TiledSource, Tiles};
use crate::kernels::{DecodeStep, Decoder};
use crate::zarr::AxisName::{self, C, T, X, Y, Z};

/// The axes of [`Nd2Frames`].
pub(super) const AXES: [AxisName; 5] = [T, Z, C, Y, X];

/// The most channels in a frame.
const MAX_COMPONENTS: u32 = 4096;

/// How each frame is stored. Its axes are cyx.
#[derive(Clone, Copy)]
pub(super) struct FrameFormat {
    pub dtype: DType,
    pub shape: [usize; 3],
    strides: [usize; 3],
    is_compressed: bool,
}

impl FrameFormat {
    pub fn new(file: &Nd2File, attributes: &Attributes) -> Result<Self> {
        let file = &file.input;
        let &Attributes { width, height, components, bits_in_memory: bits, .. } = attributes;
        let dtype = match (attributes.pixel_kind, bits) {
            // NIS-Elements has 32 bits only for floats, but doesn't always say so.
            (Some(2), 64) => DType::Float64,
            (_, 32) => DType::Float32,
            (None | Some(0 | 1), 16) => DType::UInt16,
            (None | Some(0 | 1), 8) => DType::UInt8,
            _ => return Err(file.damaged(format_args!("it has an unknown type of pixels of {bits} bits"))),
        };
        let shape = [components, height, width].map(|len| len as usize);
        let pixel = dtype.size() * components.min(MAX_COMPONENTS) as usize;
        let row = if attributes.row_bytes == 0 { pixel * shape[2] } else { attributes.row_bytes as usize };
        if shape.contains(&0) || components > MAX_COMPONENTS || row < pixel * shape[2] {
            return Err(
                file.damaged(format_args!("it has frames of shape {shape:?} with rows of {row} bytes"))
            );
        }
        let is_compressed = match attributes.compression {
            None | Some(2) => false,
            Some(0) => true,
            Some(_) => {
                let problem = "its lossy compression is not read. Save it again in NIS-Elements, lossless or uncompressed";
                return Err(Error::format(file, problem));
            }
        };
        let format = Self { dtype, shape, strides: [dtype.size(), row, pixel], is_compressed };
        if !is_compressed {
            file.check_range(0, format.needed_bytes(), "a frame")?;
        } else if format.padded_bytes() > MAX_TILE_BYTES {
            return Err(Error::format(
                file,
                "compressed frames above 1 GiB are not read. Save it uncompressed",
            ));
        }
        Ok(format)
    }

    fn needed_bytes(&self) -> u64 {
        extent(&self.shape, &self.strides, self.dtype)
    }

    fn padded_bytes(&self) -> usize {
        self.strides[1].saturating_mul(self.shape[1])
    }
}

#[derive(Clone)]
pub(super) struct Nd2Frames {
    pub file: Arc<Nd2File>,
    pub format: FrameFormat,
    /// The place of each channel in a stored pixel.
    pub samples: Arc<[usize]>,
    pub loops: Arc<Dimensions>,
    pub series: usize,
    /// The number of frames that were recorded before the acquisition ended.
    pub recorded: usize,
}

impl Nd2Frames {
    pub fn into_source(self) -> TiledSource<Self> {
        let FrameFormat { dtype, shape, strides, is_compressed } = self.format;
        let whole = [self.loops.len_of(T), self.loops.len_of(Z), shape[0], shape[1], shape[2]];
        let mut info = SourceInfo::new(self.file.input.to_string(), &whole, dtype);
        info.files = vec![self.file.input.location.clone()];
        if is_compressed {
            info.block[2..].copy_from_slice(&shape);
            info.reader_memory = Decoder::memory(self.format.padded_bytes());
        } else {
            (info.block[2], info.efficient_read[4]) = (shape[0], efficient_read(&strides)[2]);
            info.reader_memory = PIECE_BYTES;
        }
        TiledSource { tiles: self, info, fill: Fill::from_bits(dtype, 0) }
    }

    /// Returns the offset of a frame's pixels, or `None` after it has decompressed them into `decoder`.
    fn load(&self, number: usize, decoder: &mut Decoder) -> Result<Option<u64>> {
        let (file, stored, format) = (&self.file.input, self.file.frame(number)?, &self.format);
        let damaged = |cause: &str| file.damaged(format_args!("frame {number} can't be decoded: {cause}"));
        let mut len = stored.end - stored.start;
        if format.is_compressed {
            let read = len.min(Decoder::bound(format.padded_bytes()) as u64);
            file.read_at(stored.start, decoder.input(read as usize))?;
            let pixels = decoder.decode_within(&[DecodeStep::Zlib], format.padded_bytes());
            len = pixels.map_err(|cause| damaged(&cause))?.len() as u64;
        }
        if len < format.needed_bytes() {
            return Err(damaged("it holds too few pixels"));
        }
        Ok((!format.is_compressed).then_some(stored.start))
    }
}

impl Tiles for Nd2Frames {
    fn rank(&self) -> usize {
        3
    }

    fn touching(&self, index: &[usize], _: &Region) -> Vec<(usize, Region)> {
        let number = self.loops.plane(self.series, [(T, index[0]), (Z, index[1])]);
        Vec::from_iter((number < self.recorded).then(|| (number, Region::whole(&self.format.shape))))
    }

    fn reader(&self) -> impl FnMut(usize, &Region, &mut Receiver) -> Result<()> {
        let (mut last, mut buffer, mut decoder) = (None, Buffer::default(), Decoder::default());
        let FrameFormat { dtype, shape, strides, .. } = self.format;
        move |number, part, receive| {
            let offset = *cached(&mut last, number, || self.load(number, &mut decoder))?;
            read_reordered(&self.samples, 0, part, receive, |part, receive| match offset {
                Some(offset) => RawPixels {
                    file: &self.file.input,
                    offset,
                    strides: &strides,
                    dtype,
                    order: ByteOrder::Little,
                }
                .read(part, &mut buffer, receive),
                None => {
                    let whole = View::strided(
                        decoder.output(),
                        0,
                        dtype,
                        &shape,
                        &strides.map(|stride| stride as isize),
                    )?;
                    receive(part, &whole.part(part))
                }
            })
        }
    }
}

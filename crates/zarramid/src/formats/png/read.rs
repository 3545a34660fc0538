//! Reads PNG files. Stored values are kept: palettes aren't applied, and low bit depths aren't scaled.

use std::io::Cursor;

use crate::base::{Buffer, ByteOrder, DType, Error, Region, Result, View, volume};
use crate::formats::colors::{alpha_channel, full_range, rgb_channels};
use crate::formats::dataset::Dataset;
use crate::formats::format::{Format, FormatInfo, OpenRequest};
use crate::formats::input::Input;
use crate::formats::input_file::InputFile;
use crate::formats::source::{Reader, Receiver, Source, SourceInfo};
use crate::zarr::{AxisName, Channel};

pub(crate) struct PngFormat;

impl Format for PngFormat {
    fn info(&self) -> FormatInfo {
        FormatInfo {
            name: "PNG",
            extensions: &["png"],
            description: "Grey, colour and palette pictures, with their stored values",
            stacks: true,
        }
    }

    fn recognizes(&self, input: &Input) -> Result<bool> {
        Ok(input.header().starts_with(SIGNATURE))
    }

    fn open(&self, input: Input, request: OpenRequest) -> Result<Dataset> {
        request.check_single(&input)?;
        Ok(Dataset::images([Png::new(input.into_file()?)?]))
    }
}

const SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";
/// The size of the signature and the IHDR chunk, which has the shape and the type.
const HEADER_BYTES: u64 = 33;
/// Deflate's highest compression ratio.
const MAX_RATIO: u64 = 1032;

struct Png {
    file: InputFile,
    info: SourceInfo,
    bits: usize,
    row_bytes: usize,
}

impl Png {
    fn new(file: InputFile) -> Result<Self> {
        let mut header = [0; HEADER_BYTES as usize];
        file.read_at(0, &mut header)?;
        let mut decoder = png::Decoder::new(Cursor::new(header));
        let header = decoder.read_header_info().map_err(|cause| damaged(&file, cause))?;
        let (bits, samples) = (header.bit_depth as usize, header.color_type.samples());
        let mut shape = vec![header.height as usize, header.width as usize];
        let row_bytes = (shape[1] * samples * bits).div_ceil(8);
        if row_bytes.saturating_mul(shape[0]) as u64 > file.len.saturating_mul(MAX_RATIO) {
            return Err(damaged(&file, format_args!("it is too short for its {shape:?} pixels")));
        }
        shape.extend((samples > 1).then_some(samples));

        let dtype = if bits > 8 { DType::UInt16 } else { DType::UInt8 };
        let mut info = SourceInfo::new(file.to_string(), &shape, dtype);
        info.files = vec![file.location.clone()];
        info.reader_memory = 2 * volume(&shape) * dtype.size() + file.len as usize;
        let names = [AxisName::Y, AxisName::X, AxisName::C].into_iter().take(shape.len());
        info.description.axes = names.map(Into::into).collect();
        let window = full_range(dtype, 0);
        let colors = if samples > 2 { rgb_channels(window).into() } else { vec![Channel::default()] };
        if samples > 1 {
            info.description.channels =
                colors.into_iter().chain([alpha_channel(window)]).take(samples).collect();
        }
        info.block = shape;
        let frames = count_frames(&file)?;
        if frames > 1 {
            let problem =
                format!("it is an animation of {frames} frames, which is not read. Save it as a TIFF stack");
            return Err(Error::format(file, problem));
        }
        Ok(Self { file, info, bits, row_bytes })
    }

    fn decode(&self, pixels: &mut Buffer) -> Result<()> {
        let mut bytes = vec![0; self.file.len as usize];
        self.file.read_at(0, &mut bytes)?;
        let failed = |cause| damaged(&self.file, cause);
        let mut decoder =
            png::Decoder::new_with_limits(Cursor::new(bytes), png::Limits { bytes: usize::MAX });
        decoder.set_ignore_text_chunk(true);
        decoder.set_ignore_iccp_chunk(true);
        let mut reader = decoder.read_info().map_err(failed)?;
        let (height, width) = (self.info.shape[0], self.info.shape[1]);
        if reader.output_buffer_size() != Some(height * self.row_bytes) {
            return Err(damaged(&self.file, "it has changed since it was opened"));
        }
        reader.next_frame(pixels.reset(height * self.row_bytes)).map_err(failed)?;
        if self.bits < 8 {
            let packed = pixels.to_vec();
            for (row, packed) in
                pixels.reset(height * width).chunks_mut(width).zip(packed.chunks(self.row_bytes))
            {
                for (pixel, bit) in row.iter_mut().zip((0..).step_by(self.bits)) {
                    *pixel = packed[bit / 8] << (bit % 8) >> (8 - self.bits);
                }
            }
        }
        Ok(())
    }
}

/// Returns the frame count from an animation's acTL chunk, which precedes the pixels, or else 1.
fn count_frames(file: &InputFile) -> Result<u32> {
    let (mut at, mut chunk) = (HEADER_BYTES, [0; 12]);
    while at + 12 <= file.len {
        file.read_at(at, &mut chunk)?;
        let [len, kind, first] = [0, 1, 2].map(|word| chunk.as_chunks::<4>().0[word]);
        match &kind {
            b"acTL" => return Ok(u32::from_be_bytes(first)),
            b"IDAT" => break,
            _ => at += 12 + u64::from(u32::from_be_bytes(len)),
        }
    }
    Ok(1)
}

fn damaged(file: &InputFile, cause: impl std::fmt::Display) -> Error {
    Error::damaged(file, format_args!("it is not a whole PNG ({cause})"))
}

impl Source for Png {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(PngReader { png: self, pixels: None })
    }
}

struct PngReader<'a> {
    png: &'a Png,
    pixels: Option<Buffer>,
}

impl Reader for PngReader<'_> {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        let mut decoded = Buffer::default();
        if self.pixels.is_none() {
            self.png.decode(&mut decoded)?;
        }
        let SourceInfo { shape, dtype, .. } = &self.png.info;
        let whole = View::dense(self.pixels.get_or_insert(decoded), *dtype, shape);
        receive(region, &whole.with_byte_order(ByteOrder::Big).part(region))
    }
}
